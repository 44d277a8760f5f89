import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.ServerSession;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.command.ActiveMQQueue;

/** Acknowledgement, redelivery, prefetch and browsing. */
final class Consumers extends Cases {
  private static String[] numbers(int count) {
    return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[]::new);
  }

  public void everyModeEmptiesAQueueLongerThanThePrefetch() throws Exception {
    for (String options : List.of("", "&jms.optimizeAcknowledge=true", "&jms.transactedIndividualAck=true")) {
      for (int mode = Session.SESSION_TRANSACTED; mode <= ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE; mode++) {
        Connection connection = connect("jms.useAsyncSend=true&jms.prefetchPolicy.all=4" + options);
        send(session(connection, Session.AUTO_ACKNOWLEDGE), queue(), numbers(15));
        Session session = session(connection, mode);
        MessageConsumer consumer = session.createConsumer(queue());
        List<Message> received = new ArrayList<>();
        for (String number : numbers(15)) {
          received.add(receive(consumer, number));
        }
        for (Message message : received) {
          message.acknowledge();
        }
        if (session.getTransacted()) {
          session.commit();
        }
        consumer.close();
        connection.close();
      }
    }
    drain(queue());
  }

  public void closingASessionMarksOnlyWhatWasSeen() throws Exception {
    fill(queue(), "seen", "prefetched");
    Connection connection = connect("");
    Session session = session(connection, Session.CLIENT_ACKNOWLEDGE);
    receive(session.createConsumer(queue()), "seen");
    session.close();
    MessageConsumer next = session(connection, Session.AUTO_ACKNOWLEDGE).createConsumer(queue());
    equal(2, receive(next, "seen").getIntProperty("JMSXDeliveryCount"));
    equal(1, receive(next, "prefetched").getIntProperty("JMSXDeliveryCount"));
  }

  public void consumerClosedInsideItsTransaction() throws Exception {
    fill(queue(), "kept", "undone");
    Session session = session(connect("jms.prefetchPolicy.all=0"), Session.SESSION_TRANSACTED);
    MessageConsumer consumer = session.createConsumer(queue());
    receive(consumer, "kept");
    consumer.close();
    session.commit();
    consumer = session.createConsumer(queue());
    receive(consumer, "undone");
    consumer.close();
    session.rollback();
    drain(queue(), "undone");
  }

  public void nonBlockingRedeliveryLetsOthersPass() throws Exception {
    fill(queue(), "fails", "passes");
    Connection connection = connect("jms.nonBlockingRedelivery=true&jms.redeliveryPolicy.initialRedeliveryDelay=50");
    Session session = session(connection, Session.SESSION_TRANSACTED);
    MessageConsumer consumer = session.createConsumer(queue());
    receive(consumer, "fails");
    session.rollback();
    List<String> later = new ArrayList<>();
    while (later.size() < 2) {
      later.add(textOf(receive(consumer)));
      session.commit();
    }
    equal(List.of("fails", "passes"), later.stream().sorted().toList());
    connection.close();
    drain(queue());
  }

  public void failingListenerDeadLettersWithItsCause() throws Exception {
    Session session = session(AT_ONCE + "&jms.redeliveryPolicy.maximumRedeliveries=1");
    Message sent = session.createTextMessage("indigestible");
    session.createProducer(queue()).send(sent, DeliveryMode.PERSISTENT, 4, 600_000);
    session.createConsumer(queue()).setMessageListener(message -> {
      throw new IllegalArgumentException("no such customer");
    });
    Message dead = receive(
        session("").createConsumer(new ActiveMQQueue("ActiveMQ.DLQ"), "JMSMessageID = '" + sent.getJMSMessageID() + "'"));
    equal(true, dead.getStringProperty("dlqDeliveryFailureCause").contains("no such customer"));
    equal(sent.getJMSExpiration(), dead.getLongProperty("originalExpiration"));
    equal(queue(), ((org.apache.activemq.command.Message) dead).getOriginalDestination());
  }

  public void connectionConsumerFeedsASession() throws Exception {
    fill(queue(), numbers(12));
    ActiveMQConnection connection = connect("");
    Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
    List<Message> running = new ArrayList<>();
    BlockingQueue<Message> finished = new LinkedBlockingQueue<>();
    session.setMessageListener(running::add);
    ServerSession server = new ServerSession() {
      @Override
      public Session getSession() {
        return session;
      }

      @Override
      public void start() {
        session.run();
        finished.addAll(running);
        running.clear();
      }
    };
    connection.createConnectionConsumer(queue(), null, () -> server, 3);
    for (String number : numbers(12)) {
      equal(number, textOf(await(finished)));
    }
    connection.close();
    drain(queue());
  }

  public void browsingInEveryModeTakesNothing() throws Exception {
    fill(queue(), numbers(9));
    for (int prefetch : List.of(0, 2, 500)) {
      Connection connection = connect("jms.prefetchPolicy.queueBrowserPrefetch=" + prefetch);
      for (int mode = Session.SESSION_TRANSACTED; mode <= Session.CLIENT_ACKNOWLEDGE; mode++) {
        List<String> texts = new ArrayList<>();
        for (Enumeration<?> all = session(connection, mode).createBrowser(queue()).getEnumeration(); all.hasMoreElements(); ) {
          texts.add(textOf((Message) all.nextElement()));
        }
        equal(List.of(numbers(9)), texts);
      }
      connection.close();
    }
    drain(queue(), numbers(9));
  }

  public void pullsEndOrWait() throws Exception {
    MessageConsumer consumer = session("jms.prefetchPolicy.all=0").createConsumer(queue());
    equal(null, consumer.receiveNoWait());
    equal(null, consumer.receive(20));
    fill(queue(), "pulled");
    equal("pulled", textOf(consumer.receive(Long.MAX_VALUE / 2)));
  }

  public void policyReplacesTheDefaultPrefetch() throws Exception {
    session("").createConsumer(queue("rationed"));
    fill(queue("rationed"), numbers(4));
    receive(session("").createConsumer(queue("rationed")), "2", "3");
  }

  public void durableSubscriberOutlivesItsConnection() throws Exception {
    Connection first = connect("jms.clientID=" + name);
    session(first, Session.AUTO_ACKNOWLEDGE).createDurableSubscriber(topic(), "diary");
    first.close();
    fill(topic(), "while away");
    Session session = session("jms.clientID=" + name);
    MessageConsumer subscriber = session.createDurableSubscriber(topic(), "diary");
    receive(subscriber, "while away");
    refused(JMSException.class, () -> session.unsubscribe("diary"));
    subscriber.close();
    session.unsubscribe("diary");
  }
}
