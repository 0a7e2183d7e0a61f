FROM termbench/debian:1
RUN useradd --create-home --uid 1500 keeper
USER keeper
WORKDIR /home/keeper
RUN mkdir -p "vault/old sites" vault/backup.key && cd vault \
    && for name in mail.key mail.key.pub "old sites/shop.key" .spare.key; do echo "$name" > "$name"; done \
    && find . -type f -exec chmod 644 {} + && chmod 755 backup.key
