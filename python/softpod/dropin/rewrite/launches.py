"""Replaces each region of a body by the nodes that launch it.

    inputs -> IdentityN -> _ReadVariablesOp -> SoftpodLaunch -> AssignVariableOps -> outputs

Variables are read only once every input is there, and written before any output is, so whatever
ordered the region's nodes against other uses of its variables still does.
"""

from tensorflow.core.framework.types_pb2 import DT_BOOL, DT_INT32

from softpod.dropin.rewrite.body import PARAMETER, Body, Node, Port, graph_name, make_node
from softpod.dropin.rewrite.programs import Program, Variable, make_program
from softpod.dropin.rewrite.regions import INPUT_BOUNDARIES, Region, cluster_of, find_regions
from softpod.dropin.rewrite.resources import UseAnalysis


def launch_regions(body: Body, uses: UseAnalysis) -> None:
    regions = find_regions(body)
    owners = {node.name: region for region in regions for node in region.owned}
    read, awaited = _uses_from_outside(body, owners)
    launches = []
    for region in regions:
        # Any node of a graph may be fetched, apart from a cluster's own.
        exported = [
            node
            for node in region.owned
            if node.name in read or (body.function is None and not cluster_of(node))
        ]
        if exported or not region.only_compiles:
            launches.append((region, exported, make_program(body, region, exported, awaited, uses)))

    added: list[Node] = []
    last_of: dict[str, str] = {}
    for region, exported, program in launches:
        chain = _launch_chain(body, region, program)
        added += chain.nodes + _stand_ins(body, exported, chain)
        last_of.update((node.name, chain.last) for node in region.owned)
    _substitute(body, regions, added, last_of)


def _uses_from_outside(body: Body, owners: dict[str, Region]) -> tuple[set[str], set[str]]:
    """The regions' nodes whose outputs are read from outside them, and those that are awaited."""
    read = {name for name, _ in body.results}
    awaited = set(body.targets)
    for node in body.nodes.values():
        own = owners.get(node.name)
        read.update(name for name, _ in node.inputs if owners.get(name) is not own)
        awaited.update(name for name in node.controls if owners.get(name) is not own)
    return read, awaited


class _Chain:
    def __init__(self, body: Body, region: Region) -> None:
        self._body, self._prefix = body, region.name
        self.nodes: list[Node] = []
        self.launch = ""

    def add(self, role: str, op: str) -> Node:
        self.nodes.append(make_node(self._body.unused_name(f"{self._prefix}/softpod_{role}"), op))
        return self.nodes[-1]

    @property
    def last(self) -> str:
        return self.nodes[-1].name


def _launch_chain(body: Body, region: Region, program: Program) -> _Chain:
    chain = _Chain(body, region)
    arguments = list(program.feeds)
    if any(node.op.startswith("InfeedEnqueue") for node in region.owned):
        arguments = [_copied(body, chain, port) for port in arguments]
    controls = list(dict.fromkeys(program.controls))
    values: list[Port] = []
    if program.variables:
        gate = chain.add("inputs", "IdentityN" if arguments else "NoOp")
        gate.inputs, gate.controls, controls = arguments, controls, []
        if arguments:
            gate.definition.attr["T"].list.type.extend(map(body.dtype, program.feeds))
        values = _read_variables(chain, program.variables, gate)

    launch = chain.add("launch", "SoftpodBlockingLaunch" if program.may_wait else "SoftpodLaunch")
    launch.inputs, launch.controls = arguments + values, controls
    _describe_program(body, program, launch)
    chain.launch = launch.name

    if written := [variable for variable in program.variables if variable.is_written]:
        assignments = []
        for i, variable in enumerate(written):
            assign = chain.add(f"assign_{i}", "AssignVariableOp")
            assign.inputs = [variable.handle, (launch.name, len(program.fetches) + i)]
            assign.definition.attr["dtype"].type = variable.dtype
            assign.definition.attr["validate_shape"].b = False
            assignments.append(assign.name)
        chain.add("assigned", "NoOp").controls = assignments
    return chain


def _copied(body: Body, chain: _Chain, port: Port) -> Port:
    """A queue keeps a tensor after the step, when a fed array's owner may be refilling it."""
    copy = chain.add(f"copy_{len(chain.nodes)}", "DeepCopy")
    copy.inputs = [port]
    copy.definition.attr["T"].type = body.dtype(port)
    return copy.name, 0


def _read_variables(chain: _Chain, variables: list[Variable], gate: Node) -> list[Port]:
    values = {v.handle: _zeros_like(chain, v, gate) for v in variables if not v.dtype}
    if typed := [variable for variable in variables if variable.dtype]:
        read = chain.add("read", "_ReadVariablesOp")
        read.inputs, read.controls = [variable.handle for variable in typed], [gate.name]
        read.definition.attr["N"].i = len(typed)
        read.definition.attr["dtypes"].list.type.extend(variable.dtype for variable in typed)
        values.update((variable.handle, (read.name, i)) for i, variable in enumerate(typed))
    return [values[variable.handle] for variable in variables]


def _zeros_like(chain: _Chain, variable: Variable, gate: Node) -> Port:
    shape = chain.add(f"shape_{len(chain.nodes)}", "VariableShape")
    shape.inputs, shape.controls = [variable.handle], [gate.name]
    shape.definition.attr["out_type"].type = DT_INT32
    zeros = chain.add(f"zeros_{len(chain.nodes)}", "Empty")
    zeros.inputs = [(shape.name, 0)]
    zeros.definition.attr["dtype"].type = DT_BOOL
    zeros.definition.attr["init"].b = True
    return zeros.name, 0


def _describe_program(body: Body, program: Program, launch: Node) -> None:
    attr = launch.definition.attr
    variables = program.variables
    updated = [i for i, variable in enumerate(variables) if variable.is_written]
    attr["program"].s = program.graph.SerializeToString(deterministic=True)
    attr["updated"].list.i.extend(updated)
    for name, types in {
        "Targuments": map(body.dtype, program.feeds),
        "Tvalues": (variable.dtype or DT_BOOL for variable in variables),
        "Tresults": map(body.dtype, program.fetches),
        "Tupdates": (variables[i].dtype for i in updated),
    }.items():
        attr[name].list.SetInParent()
        attr[name].list.type.extend(types)
    for name, texts in {
        "feeds": program.feeds.values(),
        "variables": (variable.placeholder for variable in variables),
        "variable_names": (graph_name(variable.handle) for variable in variables),
        "fetches": map(graph_name, program.fetches),
        "targets": program.targets,
    }.items():
        attr[name].list.SetInParent()
        attr[name].list.s.extend(text.encode() for text in texts)
    attr["updated"].list.SetInParent()


def _stand_ins(body: Body, exported: list[Node], chain: _Chain) -> list[Node]:
    """Nodes that give the region's outputs under their old names."""
    stand_ins, first = [], 0
    for node in exported:
        types = [body.dtype((node.name, i)) for i in range(len(body.output_types(node)))]
        inputs = [(chain.launch, first + i) for i in range(len(types))]
        stand_ins.append(
            make_node(node.name, "IdentityN" if types else "NoOp", inputs, [chain.last])
        )
        if types:
            stand_ins[-1].definition.attr["T"].list.type.extend(types)
        first += len(types)
    return stand_ins


def _substitute(
    body: Body, regions: list[Region], added: list[Node], last_of: dict[str, str]
) -> None:
    for region in regions:
        for node in region.owned:
            del body.nodes[node.name]
    body.nodes.update((node.name, node) for node in added)
    _empty_input_boundaries(body)

    def survivors(controls: list[str]) -> list[str]:
        kept = (name if name in body.nodes else last_of.get(name, "") for name in controls)
        return [name for name in dict.fromkeys(kept) if name]

    for node in body.nodes.values():
        # A handle that was traced inside a cluster cannot wait for that cluster.
        is_hoisted = node.op == "VarHandleOp"
        node.controls = survivors([c for c in node.controls if not (is_hoisted and c in last_of)])
    for name in body.targets:
        if name not in body.nodes:
            # Each control output needs a node of its own.
            body.nodes[name] = make_node(name, "NoOp", controls=survivors([name]))


def _empty_input_boundaries(body: Body) -> None:
    """The programs have copies of them. Here they stay only if something waits for them."""
    doomed = {node.name for node in body.nodes.values() if node.op in INPUT_BOUNDARIES}
    waiting = list(doomed)
    while waiting:
        for reader, _ in body.readers.get((waiting.pop(), 0), ()):
            if reader.op == "Identity" and body.nodes.get(reader.name) is reader:
                doomed.add(reader.name)
                waiting.append(reader.name)
    needed = set(body.targets).union(*(node.controls for node in body.nodes.values()))
    read = {name for name, _ in body.results}
    for node in body.nodes.values():
        if node.name not in doomed:
            read.update(name for name, _ in node.inputs)
    if body.function is not None and (misused := sorted(doomed & read)):
        raise ValueError(
            f"'{misused[0]}' is an input of a TPU cluster, but it is read outside one; "
            "use it only inside strategy.run or tpu.replicate"
        )
    for name in doomed - read:
        node = body.nodes[name]
        sources = (source for source, _ in node.inputs if body.nodes[source].op != PARAMETER)
        needed_controls = [*node.controls, *sources] if name in needed else []
        body.nodes[name] = make_node(name, "NoOp", controls=needed_controls)
