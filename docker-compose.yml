# Cassandra 5 in two datacenters, and the login example behind HAProxy on
# http://127.0.0.1:8080. docs/login.md says what to try, and what has been tested.
#
#   docker compose up --build --wait
#   docker compose down --volumes
name: cqlguard

x-cassandra-environment: &cassandra-environment
  CASSANDRA_CLUSTER_NAME: cqlguard
  CASSANDRA_SEEDS: 10.213.42.11
  CASSANDRA_ENDPOINT_SNITCH: GossipingPropertyFileSnitch # the default ignores CASSANDRA_DC
  CASSANDRA_DC: ORD
  MAX_HEAP_SIZE: 512M # or each node takes half of the machine's memory

x-cassandra: &cassandra
  image: cassandra:5.0
  environment: *cassandra-environment
  stop_grace_period: 1m
  # A node serves CQL only once it has joined the ring.
  healthcheck:
    test: [CMD, cqlsh, -e, SELECT release_version FROM system.local]
    interval: 10s
    timeout: 10s
    retries: 3
    start_period: 5m

x-login: &login
  build: {context: ., dockerfile: examples/login/Dockerfile}
  environment:
    CASSANDRA_URL: cassandra://ord1,ord2,ord3,dfw1/demo?dc=ORD&failover=DFW

x-web: &web
  <<: *login
  command: [-listen, ":8080", -admin, ":8081", -proxy, 10.213.42.40/32]
  depends_on: {tables: {condition: service_completed_successfully}}
  stop_grace_period: 20s # the drain, and the slowest request
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 2s
    timeout: 2s
    retries: 3
    start_period: 1m

services:
  # Nodes must join one at a time, so each waits for the one before.
  ord1:
    <<: *cassandra
    networks: {default: {ipv4_address: 10.213.42.11}}
    volumes: ["ord1:/var/lib/cassandra"]
    ports: ["127.0.0.1:9042:9042"]
  ord2:
    <<: *cassandra
    networks: {default: {ipv4_address: 10.213.42.12}}
    volumes: ["ord2:/var/lib/cassandra"]
    depends_on: {ord1: {condition: service_healthy}}
  ord3:
    <<: *cassandra
    networks: {default: {ipv4_address: 10.213.42.13}}
    volumes: ["ord3:/var/lib/cassandra"]
    depends_on: {ord2: {condition: service_healthy}}
  dfw1:
    <<: *cassandra
    environment:
      <<: *cassandra-environment
      CASSANDRA_DC: DFW
    networks: {default: {ipv4_address: 10.213.42.21}}
    volumes: ["dfw1:/var/lib/cassandra"]
    depends_on: {ord3: {condition: service_healthy}}

  keyspace:
    image: cassandra:5.0
    command:
      - cqlsh
      - --request-timeout=60
      - -e
      - "CREATE KEYSPACE IF NOT EXISTS demo WITH replication = {'class': 'NetworkTopologyStrategy', 'ORD': 3, 'DFW': 1}"
      - ord1
    depends_on: {dfw1: {condition: service_healthy}}
  tables:
    <<: *login
    command: [-create-tables]
    depends_on: {keyspace: {condition: service_completed_successfully}}

  web1:
    <<: *web
    networks: {default: {ipv4_address: 10.213.42.31}}
    ports: ["127.0.0.1:8081:8081"]
  web2:
    <<: *web
    networks: {default: {ipv4_address: 10.213.42.32}}
    ports: ["127.0.0.1:8082:8081"]

  haproxy:
    image: haproxy:3.2-alpine
    environment: {BIND: ":8080", WEB1: "10.213.42.31:8080", WEB2: "10.213.42.32:8080"}
    networks: {default: {ipv4_address: 10.213.42.40}}
    volumes: ["./examples/login/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      web1: {condition: service_healthy}
      web2: {condition: service_healthy}

# Fixed addresses, because Cassandra knows its peers by address and two nodes must
# not swap theirs on a restart. The one-off containers take theirs from ip_range.
networks:
  default:
    ipam:
      config:
        - {subnet: 10.213.42.0/24, gateway: 10.213.42.1, ip_range: 10.213.42.128/25}

volumes: {ord1: {}, ord2: {}, ord3: {}, dfw1: {}}
