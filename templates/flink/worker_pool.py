"""One pool of Python workers for all task managers of a machine: python worker_pool.py PORT

Beam's own entry point listens on every interface, and starts a process for whoever asks.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer


class SharedPool(BeamFnExternalWorkerPoolServicer):
    def StopWorker(self, request, context):
        # Each task manager numbers its workers from 1, so Beam's pool would stop the other one's. A worker
        # ends by itself when its task manager hangs up.
        return beam_fn_api_pb2.StopWorkerResponse()


server = grpc.server(ThreadPoolExecutor(8))
pool = SharedPool(use_process=True, data_buffer_time_limit_ms=-1)
beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
server.wait_for_termination()
