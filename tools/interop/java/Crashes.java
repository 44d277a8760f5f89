import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TransactionRolledBackException;
import javax.jms.XASession;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;

/** The failover transport across kill -9. One crash serves all that is in flight. */
final class Crashes extends Cases {
  private static String failover() {
    return "failover:(" + url("") + ")?maxReconnectDelay=100&" + AT_ONCE;
  }

  private Session reconnecting(int mode) throws Exception {
    ActiveMQConnection connection = open(new ActiveMQConnectionFactory(failover()));
    connection.start();
    return session(connection, mode);
  }

  public void workInFlightTakesEffectOnce() throws Exception {
    XASession prepared = Xa.open(this, failover());
    Branch branch = new Branch(name);
    branch.run(prepared.getXAResource(), () -> send(prepared, queue("xa"), "decided later"));
    prepared.getXAResource().prepare(branch);

    Session sending = reconnecting(Session.SESSION_TRANSACTED);
    send(sending, queue("open"), "replayed");

    fill(queue("in"), "a", "b", "c");
    Session receiving = reconnecting(Session.SESSION_TRANSACTED);
    MessageConsumer consumer = receiving.createConsumer(queue("in"));
    receive(consumer, "a", "b", "c");

    Session owner = reconnecting(Session.AUTO_ACKNOWLEDGE);
    TemporaryQueue temporary = owner.createTemporaryQueue();
    MessageConsumer replies = owner.createConsumer(temporary);

    drain(queue("stream"), streamAcrossACrash());

    equal(true, branch.isInDoubt(prepared.getXAResource()));
    prepared.getXAResource().commit(branch, false);
    drain(queue("xa"), "decided later");

    send(sending, queue("open"), "new");
    sending.commit();
    drain(queue("open"), "replayed", "new");

    try {
      receiving.commit();
    } catch (TransactionRolledBackException notRedeliveredInTime) {
      receive(consumer, "a", "b", "c");
      receiving.commit();
    }
    receiving.close();
    drain(queue("in"));

    send(owner, temporary, "restored");
    receive(replies, "restored");
  }

  /** Returns the texts of a producer that never pauses. */
  private String[] streamAcrossACrash() throws Exception {
    Session session = reconnecting(Session.AUTO_ACKNOWLEDGE);
    MessageProducer producer = session.createProducer(queue("stream"));
    CountDownLatch underWay = new CountDownLatch(20);
    AtomicBoolean enough = new AtomicBoolean();
    FutureTask<String[]> stream = new FutureTask<>(() -> {
      List<String> sent = new ArrayList<>();
      while (!enough.get()) {
        String text = Integer.toString(sent.size());
        producer.send(session.createTextMessage(text));
        sent.add(text);
        underWay.countDown();
      }
      return sent.toArray(String[]::new);
    });
    new Thread(stream).start();
    equal(true, underWay.await(PATIENCE_MILLIS, TimeUnit.MILLISECONDS));
    Main.crashBroker();
    enough.set(true);
    return stream.get(PATIENCE_MILLIS, TimeUnit.MILLISECONDS);
  }
}
