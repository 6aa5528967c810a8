# The Python worker for a Flink cluster. From the repository's root:
#   docker build -f templates/flink/Dockerfile -t shardwright-worker .
FROM apache/beam_python3.11_sdk:2.77.0

COPY . /tmp/shardwright
RUN pip install --no-cache-dir -r /tmp/shardwright/requirements.txt "/tmp/shardwright[aws,gcp,arrayrecord,heic,model,video]" \
    && cp /tmp/shardwright/templates/flink/worker_pool.py /opt/ \
    && rm -rf /tmp/shardwright
ENV OPENBLAS_NUM_THREADS=1 HOME=/tmp
USER nobody
# The image's own entry point listens on every interface, and asks for staged files that only the submitter has.
ENTRYPOINT ["python", "/opt/worker_pool.py", "50000"]
