# Keeps the database "replica" equal to the database "shop". See docs/job-file.md.
#
#   export SOURCE_PASSWORD=... SINK_PASSWORD=...
#   baton check examples/shop.yaml
#   baton run examples/shop.yaml
name: shop
from: postgres://cdc:${SOURCE_PASSWORD}@localhost:5432/shop
to: postgres://cdc:${SINK_PASSWORD}@localhost:5433/replica

# The rest is optional.
tables: [public.*]
exclude: [public.audit]
mode: initial # copy, then stream
task_timeout: 60s
