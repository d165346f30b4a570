"""What a server's error says, and whether it is about one input or about every call.

Codes decide where a server sends them. Wording stands in for those that it does not.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from workbench.models.pacing import HttpFault

SPEND_CODES = {
    *("billing_error", "enforced_spend_limit_reached", "contract_spend_limit_reached"),
    *("insufficient_quota", "billing_hard_limit_reached", "budget_exceeded"),
}
SPEND_WORDS = re.compile(
    r"spend_limit_reached|specified (workspace )?API usage limits|credit balance is too low"
    r"|insufficient_quota"
)
ACCOUNT_CODES = {
    *("organization_on_hold", "organization_type_not_supported", "inference_geo_required"),
    *("cmek_key_disabled", "cmek_key_network_blocked", "cmek_not_approved"),
    *("claude_code_key_creator_not_member", "parent_organization_required"),
    *("linked_billing_required", "ip_not_in_allowed_range", "user_profile_not_found"),
}
SETTING_CODES = {
    *("unsupported_parameter", "unsupported_value", "unknown_parameter"),
    *("invalid_function_parameters", "invalid_json_schema"),
}
SETTING_WORDS = re.compile(
    r"^`?(thinking|output_config|tools|tool_choice|temperature|stop_sequences|max_tokens|model)"
    r"[.:`]|^Unsupported (parameter|value)|^Invalid schema|does not support (tools|thinking)"
    r"|does not support the \w+ parameter"
)
ONE_INPUT_CODES = {
    *("image_dimensions_too_large", "document_text_limit_exceeded", "context_length_exceeded"),
    *("media_download_failed", "media_processing_failed", "request_json_values_limit_exceeded"),
    *("organization_media_urls_disabled", "organization_url_fetch_disabled", "file_expired"),
}
FILTER_CODES = {"content_filter", "content_policy_violation", "bio_policy", "flagged_input"}
FILTER_WORDS = re.compile(
    r"(input|prompt) was flagged|content (filtering|management) policy|Content Exists Risk", re.I
)
STATUS_OF_CODE = {
    **dict.fromkeys(("invalid_request_error", "validationException", "invalid_prompt"), 400),
    **dict.fromkeys((*ONE_INPUT_CODES, *FILTER_CODES), 400),
    "authentication_error": 401,
    **dict.fromkeys(SPEND_CODES, 402),
    "permission_error": 403,
    "not_found_error": 404,
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "throttlingException"), 429),
    "overloaded_error": 529,
}


class NotSent(HttpFault):
    """No connection was made, so nothing can have been billed."""


class Filtered(HttpFault):
    """A content filter would not let this input or its answer through. That is a refusal."""


class OneInput(HttpFault):
    """The server says that this input is at fault."""


class Ominous(HttpFault):
    """It is likely to be the same for every call. If so, `doom` tells the user what to mend."""

    doom = ""
    is_certain = False


@dataclass(frozen=True)
class Complaint:
    message: str
    codes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, body: str) -> Self:
        """From an error's body, as Anthropic, OpenAI, the clouds or a gateway shape it."""
        try:
            found: Any = json.loads(body)
            found = found[0] if isinstance(found, list) else found
            error = found.get("error") or found
            if isinstance(error, str):
                return cls(str(found.get("message") or error))
            details, metadata = (_fields(error.get(name)) for name in ("details", "metadata"))
            codes = [error.get("type"), error.get("code"), details.get("error_code")]
            codes += metadata.keys() & FILTER_CODES
            message = error.get("message") or error.get("Message") or error.get("detail") or body
            return cls(str(message).strip(), frozenset(str(code) for code in codes if code))
        except (ValueError, LookupError, AttributeError):
            return cls(body.strip())

    def is_about(self, codes: set[str], words: re.Pattern[str] | None = None) -> bool:
        return bool(self.codes & codes or (words and words.search(self.message)))

    @property
    def status(self) -> int:
        """For an error that came inside a stream or a batch, where it has no status of its own."""
        stated = [int(code) for code in self.codes if re.fullmatch(r"[45]\d\d", code)]
        known = [STATUS_OF_CODE[code] for code in self.codes if code in STATUS_OF_CODE]
        return max(stated or known, default=500)


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
