# shellcheck shell=bash
# What the scripts share. Source it from the project's root.

DATA="${XDG_DATA_HOME:-$HOME/.local/share}/harness"
USER_PATH="${USER_PATH:-$PATH}"
export USER_PATH
PATH="$HOME/.cargo/bin:$PATH:/opt/homebrew/bin:/usr/local/bin:/usr/sbin"

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }
reachable() { curl --silent --head --max-time 10 --output /dev/null "$1"; }

# Says what is about to happen. On a terminal it asks first, and fails on a no.
offer() {
    say "$*"
    if [ -t 0 ] && [ -z "${CI:-}" ]; then
        read -r -p "    Go ahead? [Y/n] " answer
        case "$answer" in "" | [Yy]*) ;; *) return 1 ;; esac
    fi
}

need() { offer "$@" || die "stopped, since harness cannot work without that"; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Installs those of the given Debian packages that are missing.
apt_install() {
    local package missing=()
    have apt-get || die "this is neither Debian, Ubuntu nor macOS; install the equivalents of: $*"
    for package in "$@"; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    need "Installing the packages ${missing[*]}"
    # One unreachable source need not stop the others.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes "${missing[@]}" >/dev/null
}

# Puts a program where the user's shell finds it.
put_on_path() {
    local folder=/usr/local/bin
    case ":$USER_PATH:" in *":$HOME/.local/bin:"*) folder="$HOME/.local/bin" ;; esac
    [ "$(readlink "$folder/$2" 2>/dev/null)" = "$1" ] && return
    need "Linking $2 into $folder"
    { mkdir -p "$folder" && ln -sf "$1" "$folder/$2"; } 2>/dev/null || { as_root mkdir -p "$folder" && as_root ln -sf "$1" "$folder/$2"; }
}

wait_for_ollama() {
    for _ in $(seq 150); do
        ollama list >/dev/null 2>&1 && return
        sleep 0.2
    done
    die "Ollama did not start; see $1"
}

# Imports SmolLM2-135M into the Ollama that OLLAMA_HOST names: whole, and quantised as a second model.
import_small_model() {
    local file folder="$DATA/SmolLM2-135M-Instruct"
    if [ ! -f "$folder/Modelfile" ]; then
        need "Downloading SmolLM2-135M-Instruct from Hugging Face (270 MB)"
        mkdir -p "$folder"
        for file in config.json generation_config.json special_tokens_map.json tokenizer.json tokenizer_config.json model.safetensors; do
            curl --fail --silent --show-error --location --retry 3 --output "$folder/$file" \
                "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$file"
        done
        cat >"$folder/Modelfile" <<'END'
FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
END
    fi
    say "Importing SmolLM2-135M into Ollama"
    (cd "$folder" && ollama create smollm2:135m && ollama create --quantize q8_0 smollm2:135m-q8) >"$DATA/import.log" 2>&1 ||
        die "the import failed; see $DATA/import.log"
}
