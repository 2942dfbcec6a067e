"""A Flower server and four clients on loopback, of which one crashes in round 2."""

import socket
import sys
import threading

import flwr
import numpy as np

import fedlab.flower


class Client(flwr.client.NumPyClient):
    def __init__(self, number):
        self.number = number

    def fit(self, parameters, config):
        if (self.number, config["round"]) == (3, 2):
            sys.exit()
        return [parameters[0] + self.number], 10, {"number": self.number, "site": "Oulu"}

    def evaluate(self, parameters, config):
        return float(parameters[0][0]), 5, {}


def serve(number):
    client = Client(number).to_client()
    flwr.client.start_client(server_address=address, client=client, insecure=True)


def begin(manager):
    for number in range(4):
        threading.Thread(target=serve, args=(number,), daemon=True).start()
    manager.wait_for(4)
    return flwr.common.ndarrays_to_parameters([np.zeros(4, np.float32)])


class Strategy(flwr.server.strategy.FedAvg):
    def initialize_parameters(self, client_manager):
        return begin(client_manager)


with socket.create_server(("127.0.0.1", 0)) as probe:
    address = f"127.0.0.1:{probe.getsockname()[1]}"
strategy = Strategy(on_fit_config_fn=lambda round: {"round": round})
flwr.server.start_server(
    server_address=address,
    config=flwr.server.ServerConfig(num_rounds=3),
    strategy=fedlab.flower.record(strategy, sys.argv[1]),
)
# The manual says that recording needs none of them.
heavy = {"tensorflow", "keras", "torch", "pandas", "matplotlib", "IPython", "pygraphviz", "psutil"}
assert not heavy & set(sys.modules)
