import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import javax.jms.DeliveryMode;
import javax.jms.InvalidClientIDException;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Logins, rights, errors and producer windows. */
final class Connections extends Cases {
  private ActiveMQConnection asGuest(String password) throws JMSException {
    return open(new ActiveMQConnectionFactory("guest", password, url("")));
  }

  public void wrongPassword() throws Exception {
    refused(JMSSecurityException.class, asGuest("open barley")::start);
  }

  public void rightsAreCheckedAndTheConnectionSurvives() throws Exception {
    fill(queue(), "private");
    ActiveMQConnection guest = asGuest("open sesame");
    guest.start();
    Session session = session(guest, Session.AUTO_ACKNOWLEDGE);
    refused(JMSSecurityException.class, () -> session.createConsumer(queue()));
    refused(JMSSecurityException.class, () -> session.createProducer(queue()));
    refused(JMSSecurityException.class, () -> session.createProducer(null).send(queue(), session.createMessage()));
    send(session, queue("open"), "allowed");
    receive(session.createConsumer(queue("open")), "allowed");
    drain(queue(), "private");
  }

  public void refusedSendSpoilsItsTransaction() throws Exception {
    Session session = session(asGuest("open sesame"), Session.SESSION_TRANSACTED);
    MessageProducer producer = session.createProducer(null);
    producer.send(queue("open"), session.createTextMessage("half"));
    producer.send(queue(), session.createTextMessage("other half"));
    refused(JMSException.class, session::commit);
    drain(queue("open"));
  }

  public void clientIdInUse() throws Exception {
    connect("jms.clientID=" + name);
    ActiveMQConnection second = open(new ActiveMQConnectionFactory(url("")));
    refused(InvalidClientIDException.class, () -> second.setClientID(name));
  }

  public void cleanedUpConnectionLogsInAgain() throws Exception {
    fill(queue(), "held");
    ActiveMQConnection connection = connect("jms.clientID=" + name);
    receive(session(connection, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue()), "held");
    connection.doCleanup(true);
    connect("jms.clientID=" + name);

    connection.setClientID(name + ".again");
    connection.start();
    equal(true, receive(session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue()), "held").getJMSRedelivered());
  }

  public void unknownSubscription() throws Exception {
    refused(InvalidDestinationException.class, () -> session("jms.clientID=" + name).unsubscribe("never made"));
  }

  public void windowComesBackForEveryKindOfSend() throws Exception {
    ActiveMQConnection connection = connect("jms.useAsyncSend=true&jms.producerWindowSize=1");
    Session plain = session(connection, Session.AUTO_ACKNOWLEDGE);
    send(plain, topic(), "nobody", "listens", "here");
    MessageProducer stale = plain.createProducer(queue("stale"));
    for (int i = 0; i < 3; i++) {
      stale.send(plain.createMessage(), DeliveryMode.NON_PERSISTENT, 4, 1);
    }
    Session transacted = session(connection, Session.SESSION_TRANSACTED);
    send(transacted, queue(), "a", "b", "c");
    transacted.commit();
    drain(queue(), "a", "b", "c");
  }

  public void fullQueueHoldsBackOnlyItsProducer() throws Exception {
    ActiveMQConnection shared = connect("jms.useAsyncSend=true&jms.producerWindowSize=65536");
    Session flooding = session(shared, Session.AUTO_ACKNOWLEDGE);
    String load = "x".repeat(50_000);
    MessageProducer producer = flooding.createProducer(queue("narrow"));
    for (int i = 0; i < 4; i++) {
      producer.send(flooding.createTextMessage(load));
    }
    FutureTask<Void> flood = new FutureTask<>(() -> {
      for (int i = 4; i < 20; i++) {
        producer.send(flooding.createTextMessage(load));
      }
      return null;
    });
    new Thread(flood).start();

    Session other = session(shared, Session.AUTO_ACKNOWLEDGE);
    send(other, queue(), "passes");
    receive(other.createConsumer(queue()), "passes");
    equal(false, flood.isDone());
    MessageConsumer consumer = other.createConsumer(queue("narrow"));
    for (int i = 0; i < 20; i++) {
      receive(consumer, load);
    }
    flood.get(PATIENCE_MILLIS, TimeUnit.MILLISECONDS);
  }

  public void failedAsyncSendReachesTheListener() throws Exception {
    Session session = session("jms.useAsyncSend=true&jms.watchTopicAdvisories=false");
    TemporaryQueue gone = session.createTemporaryQueue();
    gone.delete();
    session.createProducer(null).send(gone, session.createMessage());
    await(errors);
    send(session, queue(), "still connected");
    drain(queue(), "still connected");
  }
}
