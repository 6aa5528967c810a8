# One image for the Flex Template's launcher and for the workers. build_template.sh builds it.
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base AS launcher
FROM apache/beam_python3.11_sdk:2.77.0

COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY . /tmp/shardwright
RUN pip install --no-cache-dir -r /tmp/shardwright/requirements.txt "/tmp/shardwright[aws,gcp,arrayrecord,heic,model,video]" \
    && mkdir /template && cp /tmp/shardwright/templates/dataflow/main.py /template/ \
    && rm -rf /tmp/shardwright

# The image's own name, which the launcher hands on to the workers.
ARG IMAGE
ENV SHARDWRIGHT_IMAGE=$IMAGE OPENBLAS_NUM_THREADS=1
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/main.py
