// SPDX-License-Identifier: MIT
// Preloaded, it gives a file that ends in "!" the hash in $FIXED_HASH, and any other a hash of 0.
// The tests cannot have Apple's own images.
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>

char* SHA256Data(const uint8_t* data, size_t size, char* text) {
  const char* hash = size != 0 && data[size - 1] == '!' ? getenv("FIXED_HASH") : "0";
  snprintf(text, SHA256_DIGEST_STRING_LENGTH, "%s", hash);
  return text;
}
