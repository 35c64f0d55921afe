#!/bin/sh
# Makes the folder tls/ that tls.yaml names. Whoever holds one of its keys can run code on the
# cluster. The authority's own key is thrown away, so nobody can add a certificate later.
set -eu
umask 077
mkdir tls
cd tls
new_key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
openssl req -x509 $new_key -days 365 -subj /CN=smapdask-ca -keyout ca.key -out ca.pem
for role in scheduler worker client; do
    openssl req $new_key -subj "/CN=$role" -keyout "$role.key" -out "$role.csr"
    openssl x509 -req -in "$role.csr" -CA ca.pem -CAkey ca.key -CAcreateserial -days 365 \
        -out "$role.pem"
done
rm -f ca.key ca.srl ./*.csr
