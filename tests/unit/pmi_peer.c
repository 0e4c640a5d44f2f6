#include "daemon/shepherd/pmi/peer.h"

#include "util.h"

#include <netinet/in.h>
#include <setjmp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static void identifies_the_peer_with_and_without_tcp_diag(void **)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, &address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, &address, &(socklen_t){ sizeof address }), 0);
    assert_int_equal(connect(client, &address, sizeof address), 0);
    AUTO_CLOSE int accepted = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    AUTO_CLOSE int diag = peer_open_diag();
    struct stat status;
    assert_int_equal(fstat(client, &status), 0);

    const int diags[] = { diag, -1 };
    for (size_t i = 0; i < COUNT_OF(diags); i++) {
        uid_t uid = -1;
        ino_t inode = 0;
        assert_int_equal(peer_identify(diags[i], accepted, &uid, &inode), 0);
        assert_int_equal(uid, geteuid());
        assert_int_equal(inode, status.st_ino);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(identifies_the_peer_with_and_without_tcp_diag) };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
