# It speaks plain text, so it relies on the network policy below.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka}
spec:
  serviceName: kafka
  replicas: 3
  podManagementPolicy: Parallel  # none is ready until two have met
  minReadySeconds: 30  # to catch up, before an update takes the next one down
  selector: {matchLabels: {app.kubernetes.io/name: kafka}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kafka}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # the image takes every KAFKA_* variable for a property
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000  # the image's own
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app.kubernetes.io/name: kafka}}
          nodeTaintsPolicy: Honor
      containers:
        - name: main
          image: apache/kafka:4.1.1
          # Kafka takes a write that fails while it recovers for a corrupt log, and empties that.
          args:
            - sh
            - -c
            - >-
              df -Pk /var/lib/kafka/data | awk 'NR == 2 && $4 < 65536 {print "the disk is full"; exit 1}'
              && exec /etc/kafka/docker/run
          securityContext:  # it writes its configuration into its own folder at each start
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - name: KAFKA_NODE_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: CLUSTER_ID, value: YmFuZHdhdGNoLWthZmthMw}
            - {name: KAFKA_HEAP_OPTS, value: -Xmx768m}
            - {name: KAFKA_LOG4J_ROOT_LOGLEVEL, value: WARN}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://0.0.0.0:9092,CONTROLLER://0.0.0.0:9093"}
            - name: KAFKA_ADVERTISED_LISTENERS
              value: PLAINTEXT://kafka-$(KAFKA_NODE_ID).kafka:9092,CONTROLLER://kafka-$(KAFKA_NODE_ID).kafka:9093
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - name: KAFKA_CONTROLLER_QUORUM_VOTERS
              value: 0@kafka-0.kafka:9093,1@kafka-1.kafka:9093,2@kafka-2.kafka:9093
            # Not the volume's root, where Kafka would take lost+found for a partition.
            - {name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data/logs}
            - {name: KAFKA_AUTO_CREATE_TOPICS_ENABLE, value: "false"}
            - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "3"}
            - {name: KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS, value: "3"}
            - {name: KAFKA_MIN_INSYNC_REPLICAS, value: "2"}
            - {name: KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS, value: "0"}
            # Trimmed records count against the budget until the broker frees them.
            - {name: KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS, value: "1000"}
            - {name: KAFKA_LOG_CLEANER_DEDUPE_BUFFER_SIZE, value: "16777216"}
          ports:
            - {name: clients, containerPort: 9092}
            - {name: controller, containerPort: 9093}
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
            limits: {memory: 3Gi}  # the page cache counts
          startupProbe:
            tcpSocket: {port: controller}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            tcpSocket: {port: controller}
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: clients}
          volumeMounts: [{name: data, mountPath: /var/lib/kafka/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 24Gi}}  # BANDWATCH_KAFKA_BUDGET, and half again
---
apiVersion: v1
kind: Service
metadata: {name: kafka}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: kafka}
  ports: [{name: clients, port: 9092}, {name: controller, port: 9093}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kafka}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: kafka}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kafka}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: kafka}}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: kafka}}}]
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [ingest, preprocess, classify, history, train]
      ports: [{port: 9092}]
