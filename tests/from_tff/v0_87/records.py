"""Attrs classes and typed named tuples as state."""

import tensorflow_federated as tff

import typing

import attrs
import numpy as np
import tensorflow as tf

from show import show


@attrs.define
class Account:
    balance: typing.Any
    history: typing.Any


class Transfer(typing.NamedTuple):
    amount: typing.Any
    note: typing.Any


account_type = tff.to_type(Account(np.int32, tff.TensorType(np.str_, [None])))
transfer_type = tff.to_type(Transfer(np.int32, np.str_))


@tff.tensorflow.computation(account_type, transfer_type)
def post(account, transfer):
    history = tf.concat([account.history, [transfer.note]], 0)
    return attrs.evolve(account, balance=account.balance + transfer.amount, history=history)


@tff.federated_computation(
    tff.FederatedType(account_type, tff.CLIENTS), tff.FederatedType(transfer_type, tff.SERVER)
)
def pay_all(accounts, transfer):
    posted = tff.federated_map(post, (accounts, tff.federated_broadcast(transfer)))
    receipt = Transfer(amount=tff.federated_sum(posted.balance), note=transfer.note)
    return posted, receipt, tff.federated_zip(receipt)


print(pay_all.type_signature)
print(post.type_signature.result.python_container.__name__)
accounts = [Account(5, ["opened"]), Account(0, ["opened", "fee"])]
show("one", post(accounts[0], Transfer(2, "gift")))
show("plain containers", post((1, ["x"]), {"amount": 1, "note": "y"}))
for part in pay_all(accounts, Transfer(10, "bonus")):
    show("all", part)
