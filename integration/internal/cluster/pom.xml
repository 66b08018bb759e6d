<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Nothing is built: Maven only resolves the jars that a node runs from. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>cqlguard</groupId>
  <artifactId>node-classpath</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.cassandra</groupId>
      <artifactId>cassandra-all</artifactId>
      <version>${cassandra.version}</version>
    </dependency>
  </dependencies>
</project>
