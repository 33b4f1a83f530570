#!/usr/bin/env bash
# Runs an MLflow server with user accounts, which campaigns share through tracking.uri.
# It requires: pip install 'mlflow[auth]'
#
#   MLFLOW_AUTH_ADMIN_PASSWORD=... deploy/mlflow-server.sh DIR PORT                # on loopback
#   MLFLOW_AUTH_ADMIN_PASSWORD=... deploy/mlflow-server.sh DIR PORT HOST CERT KEY  # on HOST's address, with TLS
#
# The password is read at the first start, for the user "admin". DIR holds SQLite files, so it must be on a local disk.
set -euo pipefail
if [[ $# -ne 2 && $# -ne 5 ]]; then
    echo "usage: $0 DIR PORT [HOST CERT KEY]" >&2
    exit 2
fi
data_directory=$1 port=$2 host=${3:-127.0.0.1}
options=(--host "$host" --port "$port")
if [[ $# -eq 5 ]]; then
    export UVICORN_SSL_CERTFILE=$(realpath -e "$4") UVICORN_SSL_KEYFILE=$(realpath -e "$5")
    options+=(--allowed-hosts "$host,$host:$port" --cors-allowed-origins "https://$host:$port")
fi

umask 077
mkdir -p "$data_directory"
cd "$data_directory"
[[ -s secret-key ]] || python3 -c 'import secrets; print(secrets.token_hex(32))' >secret-key
[[ -s auth.ini ]] || cat >auth.ini <<INI
[mlflow]
default_permission = READ
database_uri = sqlite:///users.db
admin_username = admin
authorization_function = mlflow.server.auth:authenticate_request_basic_auth
auth_cache_ttl_seconds = 60
INI
export MLFLOW_FLASK_SERVER_SECRET_KEY=$(<secret-key) MLFLOW_AUTH_CONFIG_PATH=$PWD/auth.ini
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_ENABLE_AI_GATEWAY=false
exec mlflow server --app-name basic-auth --workers 1 "${options[@]}" \
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts
