"""Runs the clients' loops over their batches on arrays, many clients in one compiled call.

`program` reads the loop from a graph that `graphs.defining.batch_loop` staged, and `variants`
builds functions of it. `examples` and `shuffles` give the batches, `schedule` groups them into
calls, and `clients` makes the calls.
"""
