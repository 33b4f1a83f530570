import pytest

from sciglass_opt.core.redaction import redact_secrets


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cannot reach https://ann:p@ss@host:5000/a", "cannot reach https://ann:***@host:5000/a"),
        ("+ export API_KEY='a b' && run", "+ export API_KEY=*** && run"),
        ("GET /?access_token=abc&page=2", "GET /?access_token=***&page=2"),
        ('{"password": "abc", "Authorization": "Bearer abc"}', '{"password": ***, "Authorization": "Bearer ***"}'),
        ("bad log-in opensesame.", "bad log-in ***."),
        ("tls://127.0.0.1:8786 parallel tokens: 4", "tls://127.0.0.1:8786 parallel tokens: 4"),
    ],
)
def test_redact_secrets_replaces_only_credentials(monkeypatch, text, expected):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "opensesame")
    monkeypatch.setenv("TOKENIZERS_MODE", "parallel")
    assert redact_secrets(text) == expected
