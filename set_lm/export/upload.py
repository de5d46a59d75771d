"""Uploading an export to the Hugging Face Hub, in one commit."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token

from set_lm.errors import UserError
from set_lm.hub import with_retries


def prepare_repository(name: str, is_public: bool) -> str:
    """Create the repository if needed, check the right to write to it, and return its full name."""
    if not get_token():
        raise UserError("--push needs a Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi()

    def check() -> tuple[str, bool]:
        full_name = api.create_repo(name, private=not is_public, exist_ok=True).repo_id
        api.auth_check(full_name, write=True)
        return full_name, bool(api.model_info(full_name).private)

    name, is_private = with_retries(
        check, f"Cannot write to {name} on the Hub", "Check the name and the token's rights."
    )
    if not (is_private or is_public):
        raise UserError(f"{name} exists and is public. Add --public to upload there, or choose another name.")
    return name


def upload(folder: Path, files: list[str], name: str) -> str:
    """Upload `files`, and nothing else that is in the folder. Return the URL of the commit."""

    def commit() -> str:
        operations = [CommitOperationAdd(file, folder / file) for file in files]
        return HfApi().create_commit(name, operations, commit_message="Upload a model exported by set-lm").commit_url

    advice = f"The export is complete in {folder}; run the same command to upload it."
    return with_retries(commit, f"The upload to {name} failed", advice, retries_connection=True)
