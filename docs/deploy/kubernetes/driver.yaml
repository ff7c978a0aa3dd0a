# The server: the API, the web UI and every query's driver. One server uses a data folder at a time.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: wasmill
spec:
  replicas: 1
  serviceName: wasmill
  selector:
    matchLabels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: driver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: driver}
    spec:
      automountServiceAccountToken: false
      # They would add variables that start with WASMILL_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: wasmill:latest
          args:
            - serve
            - --listen=0.0.0.0:4040
            - --data=/var/lib/wasmill/data
            - --checkpoints=$(STORE)/checkpoints
            - --warehouse=$(STORE)/warehouse
            - --allow-path=$(LAKE)
            - --workers=wasmill-workers:4050
            - --cluster-ca=/etc/wasmill/tls/ca.crt
            - --cluster-tls-name=wasmill-workers
            - --state-memory=1g
            - --query-memory=2g
          env:
            - name: STORE
              valueFrom: {configMapKeyRef: {name: wasmill, key: store}}
            - name: LAKE
              valueFrom: {configMapKeyRef: {name: wasmill, key: lake}}
            - name: WASMILL_TOKEN
              valueFrom: {secretKeyRef: {name: wasmill-tokens, key: admin}}
            - name: WASMILL_CLUSTER_TOKEN
              valueFrom: {secretKeyRef: {name: wasmill-tokens, key: cluster}}
          envFrom:
            - secretRef: {name: wasmill-storage}
          ports:
            - {name: http, containerPort: 4040}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 1Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/wasmill}
            - {name: cache, mountPath: /var/cache/wasmill}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/wasmill/tls, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # The authority's certificate alone: the workers' key stays with them.
        - name: tls
          secret: {secretName: wasmill-tls, items: [{key: ca.crt, path: ca.crt}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: wasmill
spec:
  selector: {app.kubernetes.io/name: wasmill, app.kubernetes.io/component: driver}
  ports:
    - {name: http, port: 4040, targetPort: http}
