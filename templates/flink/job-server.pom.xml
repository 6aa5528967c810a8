<!-- What Beam's job server needs to run from ordinary artifacts. fetch.sh sets the two properties. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardwright</groupId>
  <artifactId>job-server</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>${runner}</artifactId>
      <version>${beam}</version>
    </dependency>
  </dependencies>
</project>
