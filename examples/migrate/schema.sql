-- The shop as it is in MySQL. "cqlguard mysql plan" derives its tables in Cassandra from this.
CREATE TABLE customers (
  id    BIGINT AUTO_INCREMENT PRIMARY KEY,
  email VARCHAR(190) COLLATE utf8mb4_bin NOT NULL UNIQUE,
  name  VARCHAR(190) NOT NULL
) CHARACTER SET utf8mb4;

CREATE TABLE orders (
  id          BIGINT AUTO_INCREMENT PRIMARY KEY,
  customer_id BIGINT NOT NULL,
  address     VARCHAR(190) NOT NULL,
  FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
) CHARACTER SET utf8mb4;

CREATE TABLE items (
  order_id BIGINT,
  line     INT,
  product  VARCHAR(190) NOT NULL,
  quantity INT NOT NULL,
  PRIMARY KEY (order_id, line),
  FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE
) CHARACTER SET utf8mb4;
