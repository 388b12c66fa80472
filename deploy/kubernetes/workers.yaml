apiVersion: apps/v1
kind: Deployment
metadata: {name: shardmill-worker}
spec:
  selector:
    matchLabels: {app: shardmill-worker}
  template:
    metadata:
      labels: {app: shardmill-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: shardmill
          args: [worker, --concurrency, "2"]
          envFrom:
            - configMapRef: {name: shardmill}
            - secretRef: {name: shardmill}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "2", memory: 600Mi}
            limits: {memory: 1Gi}
          readinessProbe:
            exec: {command: [shardmill, health]}
            periodSeconds: 30
            timeoutSeconds: 20
          livenessProbe:
            exec: {command: [shardmill, health, --liveness]}
            periodSeconds: 60
            timeoutSeconds: 20
            failureThreshold: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# Needs an adapter that serves the dashboard's gauge as an external metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shardmill-worker}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shardmill-worker}
  minReplicas: 1
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric: {name: shardmill_worker_processes_wanted}
        # The processes of one pod, as in --concurrency.
        target: {type: AverageValue, averageValue: "2"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 300}
