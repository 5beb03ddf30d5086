"""Write compiled models in the layouts of the vendors' tools that give bare command streams."""

from firmware_model.runtime.model import CONSTANTS, ETHOS_U, FIRST_INPUT, PAYLOAD, SCRATCH

ALIGNED = "__attribute__((aligned(16)))"


def parts(model, number=0):
    graph, call = model.npu_operators[number]
    tensors = [graph.tensors[index] for index in call.inputs]
    outputs = [graph.tensors[index] for index in call.outputs]
    payload, weights = tensors[PAYLOAD].data, tensors[CONSTANTS].data or b""
    return payload, weights, tensors[SCRATCH].size_bytes, tensors[FIRST_INPUT:], outputs


def array(name, data):
    return f"{ALIGNED} const uint8_t {name}[{len(data)}] = {{{', '.join(map(hex, data))}}};\n"


def ruhmi_part(model, stem="sub_0000", number=0):
    payload, weights, scratch_bytes, inputs, outputs = parts(model, number)
    rows = [("commands", len(payload), "COMMAND_STREAM", 0xFFFFFFFF)]
    rows += [("flash", len(weights), "MODEL", 0xFFFFFFFF), ("scratch", scratch_bytes, "ARENA", 0)]
    for role, tensors in ("INPUT_TENSOR", inputs), ("OUTPUT_TENSOR", outputs):
        rows += [(each.name, each.size_bytes, role, each.arena_offset) for each in tensors]
    table = "".join(f'  {{ "{n}", 0, {size}, "{role}", {at:#x} }},\n' for n, size, role, at in rows)
    return {
        f"{stem}_command_stream.c": array(f"{stem}_command_stream", payload),
        f"{stem}_model_data.c": array(f"{stem}_model_data", weights),
        f"{stem}_tensors.c": f"const TensorInfo {stem}_tensors[] = {{\n{table}}};\n",
    }


def ruhmi_whole(model, *calls):
    """`model.c`, which makes these calls."""
    text = ""
    for tensor in model.subgraphs[0].tensors:
        if tensor.quantization and not tensor.data:
            text += f"int8_t buf_{tensor.name}[{tensor.size_bytes}];\n"
    for role, tensors in ("Input", model.inputs), ("Output", model.outputs):
        for name in (each.name for each in tensors):
            text += f"int8_t* GetModel{role}Ptr_{name}() {{ return buf_{name}; }}\n"
    return {"model.c": text + f"void RunModel(bool clean) {{ {'; '.join(calls)}; }}\n"}


def ambiq(model):
    payload, weights, scratch_bytes, *_ = parts(model)
    macros = {"SCRATCH_REGION": 1, "SCRATCH_SIZE": scratch_bytes}
    for role, tensors in ("INPUT", model.inputs), ("OUTPUT", model.outputs):
        for number, each in enumerate(tensors):
            facts = {"REGION": 1, "OFFSET": each.arena_offset, "SIZE": each.size_bytes}
            macros |= {f"{role}{number}_{key}": value for key, value in facts.items()}
    return {
        "net_cmd_data.h": array("net_cmd_data", payload),
        "net_weights.h": array("net_weights", weights),
        "net_meta.h": "".join(f"#define NET_{key} {value}\n" for key, value in macros.items()),
    }


def tvm(model, name="tvmgen_default_ethos_u_main_0", sizes=()):
    """The model must have its input in region 3 and its output in region 4."""
    payload, weights, *_ = parts(model)
    text = ""
    for part, data in ("weights", weights), ("cms_data_data", payload):
        literal = "".join(f"\\x{byte:02x}" for byte in data)
        text += f'{ALIGNED} static int8_t {name}_{part}[{len(data)}] = "{literal}";\n'
    lines = "".join(f"  base_addrs_size[{region}] = {size};\n" for region, size in sizes)
    return {"default_lib2.c": f"{text}TVM_DLL int32_t {name}(void* x) {{\n{lines}}}\n"}


def eon(model, opdata=None):
    """`opdata` has the declaration of a host operator's options, by the operator's name."""
    graph, text, rows = model.subgraphs[0], "constexpr int kTensorArenaSize = 9000;\n", ""
    text += "#define ALIGN(X) __attribute__((aligned(X)))\nnamespace g0 {\n"

    def counted(name, values, kind="int"):
        listed = ",".join(map(str, values))
        return (
            f"const TfArray<{len(values)}, {kind}> {name} = {{ {len(values)}, {{ {listed} }} }};\n"
        )

    for n, tensor in enumerate(graph.tensors):
        text += counted(f"tensor_dimension{n}", tensor.shape)
        place, scaling = f"(tensor_arena + {tensor.arena_offset or 0})", "kTfLiteNoQuantization, 0"
        if tensor.data:
            text, place = text + array(f"tensor_data{n}", tensor.data), f"g0::tensor_data{n}"
        if found := tensor.quantization:
            text += counted(f"quant{n}_scale", found.scales, "float")
            text += counted(f"quant{n}_zero", found.zero_points)
            text += f"const TfLiteAffineQuantization quant{n} = "
            text += f"{{ &quant{n}_scale, &quant{n}_zero, {found.axis} }};\n"
            scaling = f"kTfLiteAffineQuantization, (void*)&g0::quant{n}"
        kind = tensor.dtype.name.title().replace("Ui", "UI")
        rows += f"{{ kTfLiteArenaRw, kTfLite{kind}, (int32_t*){place}, "
        rows += (
            f"(TfLiteIntArray*)&g0::tensor_dimension{n}, {tensor.size_bytes}, {{{scaling}}}, }},\n"
        )
    for n, operator in enumerate(graph.operators):
        text += counted(f"inputs{n}", operator.inputs) + counted(f"outputs{n}", operator.outputs)
        text += (opdata or {}).get(operator.name, "").replace("opdata", f"opdata{n}")
    names = "".join(f"OP_{each.name.replace(ETHOS_U, 'ETHOSU')}, " for each in graph.operators)
    text += f"}};\nTensorInfo_t tensorData[] = {{\n{rows}}};\n"
    text += f"used_operators_e used_ops[] =\n{{{names}}};\n"
    for role, indices in ("in", graph.inputs), ("out", graph.outputs):
        text += (
            f"static const int {role}_tensor_indices[] = {{ {', '.join(map(str, indices))}, }};\n"
        )
    return {"learn_compiled.cpp": text}
