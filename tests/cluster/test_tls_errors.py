import socket

from distributed.comm.addressing import get_address_host_port

from sciglass_opt.cluster.tls import open_tls_client


def test_lost_tls_peer_closes_no_other_connection():
    with open_tls_client("127.0.0.1") as (client, scheduler):
        ssl_context = client.security.get_connection_args("client")["ssl_context"]
        address = get_address_host_port(scheduler.address)
        for _ in range(5):
            ssl_context.wrap_socket(socket.create_connection(address)).close()
            assert client.run_on_scheduler(int, 7) == 7
        assert client.status == "running"
