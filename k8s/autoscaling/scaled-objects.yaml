# Lag counts what a stream has yet to commit, which is up to a second's records even when it keeps up.
# What ingest holds back in the spools of live sensors counts too, as a record for each MiB.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: preprocess}
spec:
  scaleTargetRef: {name: preprocess}
  minReplicaCount: 1
  maxReplicaCount: 12  # BANDWATCH_PARTITIONS: further workers would idle
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:  # each change pauses the stream for a rebalance
        scaleUp:
          stabilizationWindowSeconds: 30
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.bandwatch.svc:9090
        query: sum(max by (topic) (bandwatch_lag_records{topic=~"iq|psd"})) + sum(bandwatch_held_back_bytes) / 2^20
        threshold: "100"  # for each worker
        ignoreNullValues: "false"  # while ingest cannot say, leave the workers as they are
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: classify}
spec:
  scaleTargetRef: {name: classify}
  minReplicaCount: 1
  maxReplicaCount: 12  # BANDWATCH_PARTITIONS: further workers would idle
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:  # each change pauses the stream for a rebalance
        scaleUp:
          stabilizationWindowSeconds: 30
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.bandwatch.svc:9090
        query: sum(max by (topic) (bandwatch_lag_records{topic=~"features"})) + sum(bandwatch_held_back_bytes) / 2^20
        threshold: "400"  # for each worker
        ignoreNullValues: "false"  # while ingest cannot say, leave the workers as they are
