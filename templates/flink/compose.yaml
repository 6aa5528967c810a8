# A job manager and two task managers, each with a Python worker pool in its own network namespace.
#   DATA=/path/to/data templates/flink/compose.sh up --build
# DATA is mounted at the same path in every worker, so local paths below it work as INPUT and OUTPUT.
# This file has never been run.
x-flink: &flink
  image: flink:1.20-java17
  user: flink
  volumes:
    - ${BEAM_JARS:?Start this with compose.sh}:/opt/beam:ro
  environment:
    # Flink's scripts add this to its own class path. Only then does a Python worker outlive one step of the job.
    HADOOP_CLASSPATH: /opt/beam/job-server.jar
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 1
      taskmanager.network.sort-shuffle.min-buffers: 64
      taskmanager.memory.process.size: 4000m
      taskmanager.memory.managed.fraction: 0.25
      taskmanager.memory.task.off-heap.size: 1000m
      classloader.resolve-order: parent-first
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 3
      restart-strategy.fixed-delay.delay: 20s

x-workers: &workers
  image: shardwright-worker
  user: ${WORKER_USER:?Start this with compose.sh} # who will own OUTPUT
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
    depends_on: [jobmanager]
  workers1:
    <<: *workers
    build:
      context: ../..
      dockerfile: templates/flink/Dockerfile
    network_mode: service:taskmanager1
  taskmanager2:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]
  workers2:
    <<: *workers
    pull_policy: never # workers1 builds the image
    depends_on: [workers1]
    network_mode: service:taskmanager2
