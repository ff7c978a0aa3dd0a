# Workers keep nothing that the object store does not have, so any of them may be replaced.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasmill-workers
spec:
  # The autoscaler sets `replicas`.
  selector:
    matchLabels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # After SIGTERM, a worker gives the driver up to 25 seconds to move its key groups away.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: wasmill:latest
          args:
            - worker
            - --listen=0.0.0.0:4050
            - --allow-path=$(STORE)
            - --allow-path=$(LAKE)
            - --tls-cert=/etc/wasmill/tls/tls.crt
            - --tls-key=/etc/wasmill/tls/tls.key
            - --cluster-ca=/etc/wasmill/tls/ca.crt
            - --cluster-tls-name=wasmill-workers
            - --state-memory=3g
            - --query-memory=3g
          env:
            - name: STORE
              valueFrom: {configMapKeyRef: {name: wasmill, key: store}}
            - name: LAKE
              valueFrom: {configMapKeyRef: {name: wasmill, key: lake}}
            - name: WASMILL_CLUSTER_TOKEN
              valueFrom: {secretKeyRef: {name: wasmill-tokens, key: cluster}}
          envFrom:
            - secretRef: {name: wasmill-storage}
          ports:
            - {name: grpc, containerPort: 4050}
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: grpc}
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "4", memory: 8Gi, ephemeral-storage: 50Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Compiled functions, and the state that spills.
            - {name: cache, mountPath: /var/cache/wasmill}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/wasmill/tls, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: tls
          secret: {secretName: wasmill-tls, defaultMode: 0440}
---
# Headless, so that its name resolves to each ready worker.
apiVersion: v1
kind: Service
metadata:
  name: wasmill-workers
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: worker}
  ports:
    - {name: grpc, port: 4050, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wasmill-workers
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: worker}
