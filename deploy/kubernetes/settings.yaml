apiVersion: v1
kind: ConfigMap
metadata:
  name: oml
  labels: {app.kubernetes.io/name: oml}
data:
  OML_BROKERS: kafka:9092
  OML_TOPIC: events
  # For searches by id: name the topics of pages and of clicks, and the one of the items' vectors.
  # Every pod holds all the vectors, so add their size to its memory.
  # OML_TOPIC: pages,clicks
  # OML_VECTORS_TOPIC: vectors
  # OML_JOIN_SECONDS: "300"
  # Or gs:// or az://. Its keys go in the Secret, unless the pod has an identity in the cloud.
  OML_STATE: s3://your-bucket/oml
  AWS_REGION: us-east-1
  OML_LOG_FORMAT: json
  # Half the container's limit. The rest is for the libraries, queries, the worker and saving.
  OML_MAX_MEMORY_MB: "1024"
