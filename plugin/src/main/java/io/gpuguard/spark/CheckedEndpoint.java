package io.gpuguard.spark;

import java.util.function.Predicate;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.AbortableRpcFuture;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcTimeout;
import scala.concurrent.Future;
import scala.concurrent.Future$;
import scala.reflect.ClassTag;

/** Wraps one of the driver's RPC endpoints, and sees each message on the sender's thread. */
final class CheckedEndpoint extends RpcEndpointRef {
  private static final long serialVersionUID = 1;

  private final RpcEndpointRef real;
  private final transient Predicate<Object> passesOn;

  /** A question that is not passed on is answered with true. */
  CheckedEndpoint(RpcEndpointRef real, Predicate<Object> passesOn) {
    super(SparkEnv.get().conf());
    this.real = real;
    this.passesOn = passesOn;
  }

  static CheckedEndpoint after(Runnable check, RpcEndpointRef real) {
    return new CheckedEndpoint(
        real,
        question -> {
          check.run();
          return true;
        });
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> Future<T> ask(Object question, RpcTimeout timeout, ClassTag<T> type) {
    return passesOn.test(question)
        ? real.ask(question, timeout, type)
        : Future$.MODULE$.successful((T) (Object) true);
  }

  @Override
  public <T> AbortableRpcFuture<T> askAbortable(
      Object question, RpcTimeout timeout, ClassTag<T> type) {
    return passesOn.test(question)
        ? real.askAbortable(question, timeout, type)
        : super.askAbortable(question, timeout, type);
  }

  @Override
  public void send(Object message) {
    real.send(message);
  }

  @Override
  public RpcAddress address() {
    return real.address();
  }

  @Override
  public String name() {
    return real.name();
  }
}
