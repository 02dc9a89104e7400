"""Convert safetensors weights of the SmolLM2 and SmolLM3 families to a quantized GGUF file, without torch."""

import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from reflectory.local.errors import LocalModelError

Quantization = gguf.GGMLQuantizationType

# Below this many weights, four bits cost more accuracy than they save in time.
_FOUR_BITS_FROM = 1_000_000_000
_ROWS_AT_ONCE = 512
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# For each architecture: the steps of its pre-tokenizer, and llama.cpp's name for them.
_SPLITTERS = {"llama": (["Digits", "ByteLevel"], "smollm"), "smollm3": (["Split", "ByteLevel"], "smaug-bpe")}
_TEMPLATE = Path(__file__).with_name("smollm3.jinja")
_USE_GGUF = 'Name a GGUF file or a repository of them instead, as in "local:OWNER/NAME-GGUF".'


@dataclass(frozen=True)
class _Tensor:
    name: str
    dtype: str
    stored: NDArray[Any]


def require_convertible(folder: Path, name: str) -> None:
    """Refuse, from its small JSON files alone, a model that `convert` would turn into nonsense."""
    try:
        config, tokenizer = _json(folder / "config.json"), _json(folder / "tokenizer.json")
        splitters = [part["type"] for part in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
        template = _chat_template(folder)
        expected, _ = _SPLITTERS.get(config.get("model_type", ""), (None, ""))
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise LocalModelError(f"{name} has no readable config and tokenizer ({error}). {_USE_GGUF}") from error
    # llama.cpp leaves every fourth layer of a SmolLM3 unrotated, whatever its file says.
    if splitters != expected or config.get("rope_scaling") or config.get("no_rope_layer_interval", 4) != 4:
        raise LocalModelError(f"{name} is not of the SmolLM3 or SmolLM2 family, the only ones converted. {_USE_GGUF}")
    if not template:
        raise LocalModelError(f"{name} has no chat template, so it is not a chat model. Use its Instruct version.")


def converted_size(folder: Path) -> int:
    """A little more than the bytes that `convert` will write, from the model's small JSON files alone."""
    config = _json(folder / "config.json")
    width = config["hidden_size"]
    keys = width // config["num_attention_heads"] * _key_heads(config)
    layers = config["num_hidden_layers"] * width * (2 * width + 2 * keys + 3 * config["intermediate_size"])
    words = config["vocab_size"] * width * (1 if config.get("tie_word_embeddings") else 2)
    bits = layers * (4.5 if layers + words >= _FOUR_BITS_FROM else 8.5) + words * 8.5
    return int(bits / 8) + (folder / "tokenizer.json").stat().st_size


def current_template(file: Path) -> str:
    """Today's chat template for a SmolLM3 converted here, by whichever version. Any other file keeps its own."""
    with file.open("rb") as stream:
        head = stream.read(160)  # The architecture and the converter's name are the first two fields.
    return _TEMPLATE.read_text(encoding="utf-8") if b"smollm3" in head and b"reflectory" in head else ""


def convert(folder: Path, target: Path, *, progress: Callable[[int, int], None]) -> None:
    """Write `target` one tensor at a time, calling `progress(done, total)` after each."""
    config = _json(folder / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [tensor for file in sorted(folder.glob("*.safetensors")) for tensor in _read(file)]
    if not tensors:
        raise ValueError("no *.safetensors weights")
    large = sum(tensor.stored.size for tensor in tensors) >= _FOUR_BITS_FROM
    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        writer.add_quantized_by("reflectory")
        _describe_network(writer, config)
        _describe_tokenizer(writer, folder, config)
        for tensor in tensors:
            name = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
            if name is None:
                raise ValueError(f"unknown tensor {tensor.name}")
            kind = _quantization(tensor, large=large)
            shape = gguf.quant_shape_to_byte_shape(tensor.stored.shape, kind)
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), int(np.prod(shape)), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, tensor in enumerate(tensors, 1):
            writer.write_tensor_data(_quantize(tensor, _quantization(tensor, large=large), config))
            progress(done, len(tensors))
    finally:
        writer.close()  # type: ignore[no-untyped-call, unused-ignore]


def _read(file: Path) -> Iterator[_Tensor]:
    """The tensors of a safetensors file, mapped rather than loaded. Its own library cannot give NumPy bfloat16."""
    data = np.memmap(file, dtype=np.uint8, mode="r")
    (length,) = struct.unpack("<Q", data[:8].tobytes().ljust(8, b"\xff"))
    if length > len(data):
        raise ValueError(f"{file.name} is not a safetensors file")
    for name, info in json.loads(data[8 : 8 + length].tobytes()).items():
        if name != "__metadata__":
            start, end = (8 + length + offset for offset in info["data_offsets"])
            stored = np.asarray(data[start:end]).view(_STORED_AS[info["dtype"]]).reshape(info["shape"])
            yield _Tensor(name, info["dtype"], stored)


def _quantization(tensor: _Tensor, *, large: bool) -> Quantization:
    if tensor.stored.ndim == 1:
        return Quantization.F32
    return Quantization.Q4_0 if large and ".layers." in tensor.name else Quantization.Q8_0


def _quantize(tensor: _Tensor, kind: Quantization, config: dict[str, Any]) -> NDArray[Any]:
    rows = tensor.stored
    if ".q_proj." in tensor.name:
        rows = _interleave(rows, config["num_attention_heads"])
    elif ".k_proj." in tensor.name:
        rows = _interleave(rows, _key_heads(config))
    parts = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        floats = (part.astype(np.uint32) << 16).view(np.float32) if tensor.dtype == "BF16" else part.astype(np.float32)
        parts.append(gguf.quantize(floats, kind))
    return np.concatenate(parts)


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Hub weights rotate the two halves of each head against each other; llama.cpp rotates neighbouring pairs."""
    return rows.reshape(heads, 2, len(rows) // heads // 2, -1).swapaxes(1, 2).reshape(rows.shape)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_key_heads(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float((config.get("rope_parameters") or config)["rope_theta"]))
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], types[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_SPLITTERS[config["model_type"]][1])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if config["model_type"] == "smollm3":
        writer.add_chat_template(_TEMPLATE.read_text(encoding="utf-8"))
    else:
        writer.add_bos_token_id(config["bos_token_id"])
        writer.add_chat_template(_chat_template(folder))


def _chat_template(folder: Path) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8-sig")
    return str(_json(folder / "tokenizer_config.json").get("chat_template") or "")


def _key_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads", config["num_attention_heads"]))


def _json(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes()))
