# How the tables of a MySQL database become tables in Cassandra. It runs as it is, and you may edit it
# until the first sync. After that, only an "accept" may change.
#
# Under "columns", each line gives a MySQL column its type in Cassandra:
#   note: drop                                   leaves it behind
#   email: {type: text, name: mail}              renames it
#   at: {type: timestamp, accept: microseconds}  takes a type that loses something
#
# Under "into" are the tables that it feeds. Cassandra finds rows only by their key, so make one for each
# way in which your application looks them up:
#   partition_key: [customer_id]                 what a query must give
#   clustering: [placed_at desc, id]             the order of the rows within that
#   columns: [total]                             what it holds beside its key; the default is all

format: 1
database: shop

tables:
  # Warning: customers.id is AUTO_INCREMENT, and Cassandra makes no ids: after the cut-over the application
  # must make them.
  customers:
    columns:
      id: bigint                       # bigint
      email: text                      # varchar(100)
      joined: bigint                   # datetime(6). Microseconds since 1970; a timestamp would lose them. It has no time zone, so it keeps its digits, as a time in UTC
      born: date                       # date
    into:
      customers:
        partition_key: [id]
      # Warning: Cassandra will not keep customers(email) unique: after the cut-over the application must claim
      # a value with IF NOT EXISTS.
      # Warning: customers.email is case-insensitive in MySQL, but in customers_by_email "Ada" and "ada" are
      # different keys. Store and look it up in one case.
      customers_by_email:
        partition_key: [email]
        columns: [id]

  # Warning: deletes cascade from customers to orders, by owner. Sync follows that, but after the cut-over
  # the application must delete those rows.
  orders:
    # Warning: owner of orders is ON UPDATE CASCADE, which the log does not show, so sync stops if
    # customers.id is ever changed.
    parent_key_never_changes: [owner]
    columns:
      customer_id: bigint              # bigint
      n: bigint                        # bigint
      total: decimal                   # decimal(10,2)
      state: text                      # enum('open','paid')
    into:
      orders:
        partition_key: [customer_id]
        clustering: [n]
      orders_by_state:
        partition_key: [state]
        clustering: [customer_id, n]
        columns: []
