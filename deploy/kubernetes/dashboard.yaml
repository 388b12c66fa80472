apiVersion: apps/v1
kind: Deployment
metadata: {name: shardmill-dashboard}
spec:
  replicas: 1
  selector:
    matchLabels: {app: shardmill-dashboard}
  template:
    metadata:
      labels: {app: shardmill-dashboard}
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
        - name: dashboard
          image: shardmill
          args: [dashboard, --address, 0.0.0.0, --port, "8080"]
          envFrom:
            - configMapRef: {name: shardmill}
            - secretRef: {name: shardmill}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 200Mi}
            limits: {memory: 1Gi}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 10
          # /healthz fails while Redis is down, which a restart would not mend.
          livenessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 30
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: shardmill-dashboard}
spec:
  selector: {app: shardmill-dashboard}
  ports:
    - {name: http, port: 8080}
