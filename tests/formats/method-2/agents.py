def it(case, tools):
    tools.call("freeze")
    if case.request["price"] > 200:
        tools.call("deny")
    else:
        tools.call("pay", amount=case.request["price"])
    return "Thank you."
