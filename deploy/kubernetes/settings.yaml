# The environment of every container. The Secret `shardmill` adds SHARDMILL_REDIS_URL, SHARDMILL_LOGIN and the jobs' variables.
apiVersion: v1
kind: ConfigMap
metadata: {name: shardmill}
data:
  SHARDMILL_STATE_DIR: /state
  SHARDMILL_LOG_FORMAT: json
  HOME: /tmp
