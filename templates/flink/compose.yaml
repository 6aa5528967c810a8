# A job manager and two task managers, each with a Python worker pool in its own network namespace.
#   DATA=/path/to/data docker compose -f templates/flink/compose.yaml up --build
# DATA is mounted at the same path in every worker, so local paths below it work as INPUT and OUTPUT.
x-flink: &flink
  image: flink:1.20-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 1
      taskmanager.network.sort-shuffle.min-buffers: 64
      taskmanager.memory.process.size: 2000m
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 3
      restart-strategy.fixed-delay.delay: 20s

x-workers: &workers
  image: shardwright-worker
  build:
    context: ../..
    dockerfile: templates/flink/Dockerfile
  environment: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_DEFAULT_REGION]
  volumes:
    - ${DATA:?Set DATA to the folder that holds INPUT and OUTPUT}:${DATA}

services:
  jobmanager:
    <<: *flink
    command: jobmanager
    ports: ["127.0.0.1:8081:8081"]
  taskmanager1:
    <<: *flink
    command: taskmanager
  workers1:
    <<: *workers
    network_mode: service:taskmanager1
  taskmanager2:
    <<: *flink
    command: taskmanager
  workers2:
    <<: *workers
    network_mode: service:taskmanager2
