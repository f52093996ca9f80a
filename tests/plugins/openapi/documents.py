"""Shorthand for pieces of OpenAPI documents."""


def operation(name, *parameters, body=None, media_type="application/json", capability=None, **more):
    declared = {"operationId": name, "parameters": list(parameters), **more}
    if body is not None:
        declared["requestBody"] = {"required": True, "content": {media_type: {"schema": body}}}
    if capability is not None:
        usual = {"version": 1, "enabled": True, "scope": "order.use"}
        declared["x-agent-capability"] = usual | capability
    return declared


def parameter(name, place, schema=None, **more):
    return {"name": name, "in": place, "schema": schema or {}, **more}


def fields(**properties):
    return {"type": "object", "properties": properties}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}
