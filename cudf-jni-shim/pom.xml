<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.gpuguard</groupId>
    <artifactId>spark-gpu-guard-parent</artifactId>
    <version>0.3.0</version>
  </parent>
  <artifactId>cudf-jni-shim</artifactId>
  <name>spark-gpu-guard JNI shim</name>

  <build>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <configuration>
          <executable>${project.basedir}/build-natives</executable>
          <environmentVariables><JAVA_HOME>${java.home}</JAVA_HOME></environmentVariables>
        </configuration>
        <executions>
          <execution>
            <id>shim</id>
            <phase>process-classes</phase>
            <goals><goal>exec</goal></goals>
            <configuration><commandlineArgs>${natives.target}</commandlineArgs></configuration>
          </execution>
          <execution>
            <id>simulator</id>
            <phase>process-test-classes</phase>
            <goals><goal>exec</goal></goals>
            <configuration><commandlineArgs>simulator headers</commandlineArgs></configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <executions>
          <execution>
            <goals><goal>test-jar</goal></goals>
            <configuration>
              <includes><include>io/gpuguard/simulated/**</include></includes>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
