"""How a user's client update, aggregator or server update becomes steps of a round."""
