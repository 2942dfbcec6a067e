"""Records what real TFF 0.33 asks of a fedlab worker, if it gets the results that it gets alone.

python -m tests.from_tff.as_client.record PYTHON_WITH_TFF_0_33
"""

import base64
import concurrent.futures
import json
import lzma
import subprocess
import sys
from pathlib import Path

import grpc

import fedlab as fl

HERE = Path(__file__).parent
RECORDING = HERE / "exchanges.json.xz"


class Listening(grpc.ServerInterceptor):
    def __init__(self):
        self.exchanges = []

    def intercept_service(self, continuation, details):
        handler = continuation(details)

        def serve(request, context):
            response = handler.unary_unary(request, context)
            encoded = [
                base64.b64encode(m.SerializeToString()).decode() for m in (request, response)
            ]
            self.exchanges.append([details.method, *encoded])
            return response

        return handler._replace(unary_unary=serve)


def output_of(python, *ports):
    command = [python, str(HERE / "program.py"), *map(str, ports)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    listening = Listening()
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), interceptors=[listening])
    fl.framework.ExecutorService(fl.framework.local_executor_factory()).add_to_server(server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    alone, served = output_of(sys.argv[1]), output_of(sys.argv[1], port)
    server.stop(0)
    if alone != served:
        sys.exit(f"Alone, TFF printed:\n{alone}\nWith the worker:\n{served}")
    RECORDING.write_bytes(lzma.compress(json.dumps(listening.exchanges).encode()))
    print(f"{served}{len(listening.exchanges)} exchanges")
