# A worker for each million rows or GiB that the server's queries have yet to read, whichever asks
# for more. Each change of workers moves state, so they are added briskly and removed slowly.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: wasmill-workers
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: wasmill-workers}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: External
      external:
        metric: {name: wasmill_backlog_rows}
        target: {type: AverageValue, averageValue: 1M}
    - type: External
      external:
        metric: {name: wasmill_backlog_bytes}
        target: {type: AverageValue, averageValue: 1Gi}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Percent, value: 100, periodSeconds: 120}]
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
