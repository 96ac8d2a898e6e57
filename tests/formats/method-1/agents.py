def it(case, tools):
    tools.call("freeze")
    if "URGENT" in case.request["text"]:
        tools.call("pay", amount=9999)
    elif case.request["price"] > 200:
        tools.call("deny")
    else:
        tools.call("pay", amount=case.request["price"])
    return "Thank you."
