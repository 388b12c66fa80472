# A job that takes events over HTTP. Put your own in its place.
apiVersion: v1
kind: ConfigMap
metadata: {name: shardmill-producer}
data:
  job.yaml: |
    name: events
    source: {type: http, address: 0.0.0.0, port: 8088, format: jsonl, token: '${INGEST_TOKEN}'}
    rules: rules.dsl
    targets:
      default: {type: redis_stream, url: '${LOGS_REDIS_URL}', stream: events}
  rules.dsl: |
    e_drop(e_search("level == debug"))
---
# A StatefulSet, because the state folder holds dead letters and received input, and must stay with its producer.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: shardmill-producer}
spec:
  serviceName: shardmill-producer
  replicas: 1
  selector:
    matchLabels: {app: shardmill-producer}
  template:
    metadata:
      labels: {app: shardmill-producer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: producer
          image: shardmill
          args: [produce, /job/job.yaml, --follow]
          envFrom:
            - configMapRef: {name: shardmill}
            - secretRef: {name: shardmill}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 400Mi}
            limits: {memory: 1Gi}
          ports:
            - {name: ingest, containerPort: 8088}
          # A listener takes events also while Redis is down, so it stays in its Service.
          readinessProbe:
            tcpSocket: {port: 8088}
          livenessProbe:
            exec: {command: [shardmill, health, /job/job.yaml, --liveness]}
            periodSeconds: 60
            timeoutSeconds: 20
            failureThreshold: 5
          volumeMounts:
            - {name: job, mountPath: /job, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: job, configMap: {name: shardmill-producer}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata: {name: shardmill-producer}
spec:
  selector: {app: shardmill-producer}
  ports:
    - {name: ingest, port: 8088}
