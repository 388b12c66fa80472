# A producer on each node, for its container logs. All of them feed one job.
apiVersion: v1
kind: ConfigMap
metadata: {name: shardmill-node-agent}
data:
  job.yaml: |
    name: node-logs
    source: {type: files, path: '/var/log/pods/*/*/*.log*', format: container}
    rules: rules.dsl
    targets:
      default: {type: redis_stream, url: '${LOGS_REDIS_URL}', stream: node-logs}
  rules.dsl: |
    e_drop(e_search('message: "GET /healthz"'))
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: shardmill-node-agent}
spec:
  selector:
    matchLabels: {app: shardmill-node-agent}
  template:
    metadata:
      labels: {app: shardmill-node-agent}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
        # Container logs belong to root, and its group may read them.
        supplementalGroups: [0]
      tolerations:
        - {operator: Exists}
      containers:
        - name: node-agent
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
            requests: {cpu: 100m, memory: 200Mi}
            limits: {memory: 500Mi}
          readinessProbe:
            exec: {command: [shardmill, health, /job/job.yaml]}
            periodSeconds: 30
            timeoutSeconds: 20
          livenessProbe:
            exec: {command: [shardmill, health, /job/job.yaml, --liveness]}
            periodSeconds: 60
            timeoutSeconds: 20
            failureThreshold: 5
          volumeMounts:
            - {name: job, mountPath: /job, readOnly: true}
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: job, configMap: {name: shardmill-node-agent}}
        - {name: logs, hostPath: {path: /var/log/pods, type: Directory}}
        # The state folder identifies the node in the ledger. If it ended with the pod, the next pod would deliver the
        # node's logs again. The kubelet would create it for root, so it has to be there already:
        #   install -d -o 1000 -g 1000 /var/lib/shardmill
        - {name: state, hostPath: {path: /var/lib/shardmill, type: Directory}}
        - {name: tmp, emptyDir: {}}
