"""`fedavg_100` on two worker processes on 127.0.0.1: fedlab's, with tracing on, or TFF 0.33's.

python benchmarks/on_workers.py fedlab
python benchmarks/on_workers.py tensorflow_federated
"""

import concurrent.futures
import contextlib
import json
import subprocess
import sys

import workloads


def on_fedlab() -> float:
    import fedlab as fl

    with fl.contexts.localhost(workers=2), fl.trace():
        return workloads.fedavg(fl)


def serve_tff() -> None:
    """TFF's own helper would listen on every interface."""
    import grpc
    import tensorflow_federated as tff
    from tensorflow_federated.proto.v0 import executor_pb2_grpc

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(10), options=LIMITS)
    service = tff.framework.ExecutorService(tff.framework.local_executor_factory())
    executor_pb2_grpc.add_ExecutorGroupServicer_to_server(service, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()


def on_tff() -> float:
    with contextlib.ExitStack() as stack:
        command, pipe = [sys.executable, __file__, "serve"], subprocess.PIPE
        workers = [subprocess.Popen(command, stdin=pipe, stdout=pipe) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        import grpc
        import tensorflow_federated as tff

        addresses = [f"127.0.0.1:{int(worker.stdout.readline())}" for worker in workers]
        channels = [grpc.insecure_channel(address, LIMITS) for address in addresses]
        for channel in channels:
            grpc.channel_ready_future(channel).result()
        tff.backends.native.set_remote_python_execution_context(channels)
        return workloads.fedavg(tff)


LIMITS = [("grpc.max_send_message_length", 2**30), ("grpc.max_receive_message_length", 2**30)]

if __name__ == "__main__":
    run = {"fedlab": on_fedlab, "tensorflow_federated": on_tff, "serve": serve_tff}[sys.argv[1]]
    print(json.dumps({"fedavg_100 on 2 workers": run()}))
