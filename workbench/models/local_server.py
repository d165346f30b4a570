"""The child process that fetches and serves one local model, and ends with its parent.

A SmolLM-style model from Hugging Face is converted once to an 8-bit GGUF file. The process tells
the parent its news as lines of JSON: any number of notes, then a URL or an error.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from platformdirs import user_cache_path

from workbench.models.calls import Json

if TYPE_CHECKING:
    from numpy.typing import NDArray

SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
# The revision that the documented figures were measured on.
REVISIONS = {"HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951"}
STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
QUANTISED_BLOCK = 32
CONTEXT_TOKENS = 8192
PROMPT_CACHE_MIB = 512
MOST_THREADS = 8


def converted(repository: str, note: Callable[[str], None]) -> Path:
    """The model's file in the user's cache. Other processes see it whole or not at all."""
    folder = user_cache_path("eval-workbench", ensure_exists=True)
    path = folder / f"{repository.replace('/', '--')}.q8_0.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            note(f"Downloading and converting {repository}. This happens once.")
            settings = [json.loads(_download(repository, f).read_bytes()) for f in SETTINGS_FILES]
            _refuse_other_kinds(*settings)
            partial = path.with_suffix(".partial")
            _write(partial, _download(repository, "model.safetensors"), *settings)
            partial.replace(path)
    return path


def _download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=REVISIONS.get(repository)))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"{name} could not be downloaded from Hugging Face ({cause}). Check the model's id "
            "and the network, or give the path of a .gguf file."
        ) from None


def _refuse_other_kinds(config: Json, tokenizer: Json, chat: Json) -> None:
    """Any other model would convert without complaint, and then answer nonsense."""
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    if (
        config.get("model_type") != "llama"
        or config.get("rope_scaling")
        or [step["type"] for step in steps] != ["Digits", "ByteLevel"]
        or not isinstance(chat.get("chat_template"), str)
    ):
        raise ValueError(
            "Only chat models with SmolLM2's architecture and tokenizer are converted. Download "
            'a .gguf file of this model, and give its path: "local:PATH.gguf".'
        )


def _write(path: Path, weights: Path, config: Json, tokenizer: Json, chat: Json) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer, chat)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in _tensors(weights):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows; Transformers pairs each head's two halves.
            halves = tensor.reshape(count, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
        if tensor.ndim == 1 or tensor.shape[1] % QUANTISED_BLOCK:
            writer.add_tensor(renamed, tensor)
        else:
            writer.add_tensor(renamed, gguf.quantize(tensor, eight_bit), raw_dtype=eight_bit)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: Any, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: Any, config: Json, tokenizer: Json, chat: Json) -> None:
    from gguf import TokenType

    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    by_id = {id_: token for token, id_ in (tokenizer["model"]["vocab"] | added).items()}
    tokens = [by_id.get(id_, f"[PAD{id_}]") for id_ in range(config["vocab_size"])]
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL if t in added else TokenType.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each tensor of a safetensors file, as 32-bit floats. numpy has no bfloat16 to load it as."""
    import numpy as np

    data = np.memmap(path, mode="r").view(np.ndarray)
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            values = data[start + first : start + last].view(STORED_AS[entry["dtype"]])
            if entry["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])


def main() -> None:
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints goes to the log

    def tell(**news: object) -> None:
        print(json.dumps(news), file=channel, flush=True)

    threading.Thread(target=_exit_when_orphaned, args=(os.getppid(),), daemon=True).start()
    threading.Thread(target=_exit_when_input_ends, daemon=True).start()
    source, key = sys.argv[1], os.environ["WORKBENCH_LOCAL_KEY"]
    try:
        is_file = source.lower().endswith(".gguf")
        server = _serve(Path(source) if is_file else converted(source, lambda n: tell(note=n)), key)
        tell(url=server.listening_address, takes_tools=_takes_tools(server.listening_address, key))
    except Exception as error:
        tell(error=str(error))
    else:
        threading.Event().wait()


def _exit_when_input_ends() -> None:
    os.read(0, 1)
    os._exit(0)


def _exit_when_orphaned(parent: int) -> None:
    """A fork of the parent may keep our input open after the parent has gone."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _serve(path: Path, key: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    params.ui = params.endpoint_slots = params.cors_credentials = False
    params.cors_origins = ""
    params.verbosity = 1
    params.n_ctx = CONTEXT_TOKENS
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    # Else a prompt that half matches the last one is worked out afresh, although it is cached.
    params.slot_prompt_similarity = 0
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise ValueError(f"llama.cpp cannot load {path}. Is it a whole GGUF file?") from None


def _threads() -> int:
    """Half the cores: llama.cpp's threads wait for each other, and crawl once one is displaced."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(MOST_THREADS, cores // 2))


def _takes_tools(url: str, key: str) -> bool:
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", "/props", headers={"authorization": f"Bearer {key}"})
    return bool(json.load(connection.getresponse())["chat_template_caps"]["supports_tools"])


if __name__ == "__main__":
    main()
