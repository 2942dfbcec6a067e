"""The context over workers that someone else started."""

import contextlib
from collections.abc import Sequence

import grpc

from fedlab.runtime.stacks.layout import Layout
from fedlab.workers import addresses, connecting
from fedlab.workers.context import Transport, Worker, WorkerContext

Target = str | grpc.Channel
Tokens = str | Sequence[str | None] | None


def connect(
    targets: Target | Sequence[Target],
    token: Tokens,
    tls_roots: connecting.TlsRoots,
    layout: Layout,
    transport: Transport,
    same_data: bool,
) -> WorkerContext[Worker]:
    listed = [targets] if isinstance(targets, str | grpc.Channel) else list(targets)
    tokens = list(token) if isinstance(token, list | tuple) else [token] * len(listed)
    if len(tokens) != len(listed):
        raise ValueError(
            f"`token` must be one token, or one for each of {len(listed)} workers; got "
            f"{len(tokens)} tokens."
        )
    credentials = connecting.channel_credentials(tls_roots)
    workers = []
    with contextlib.ExitStack() as resources:
        for index, (target, given) in enumerate(zip(listed, tokens, strict=True)):
            own = None if given is None else addresses.checked_token(given)
            if isinstance(target, str):
                own = addresses.find_token() if token is None else own
                options = {"name": f"worker {index} ({target})", **transport.stub_options()}
                stub = connecting.AddressedStub(
                    target, own, credentials, is_foreign=True, **options
                )
                workers.append(Worker(stub, target))
            elif isinstance(target, grpc.Channel):
                options = {"name": f"worker {index}", **transport.stub_options()}
                workers.append(Worker(connecting.ChannelStub(target, own, **options), None))
            else:
                raise TypeError(
                    f"An address must be 'HOST:PORT' or a grpc.Channel, got {target!r}."
                )
            resources.callback(workers[-1]._stub.close)
        return WorkerContext(workers, layout, transport, resources, same_data=same_data)
