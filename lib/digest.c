#include "digest.h"

#include "util.h"

#include <sodium.h>
#include <string.h>

char *hashed_name(const char *text)
{
    uint8_t hash[16];
    char hex[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)text, strlen(text), nullptr, 0);
    return xstrdup(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}
