import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** What the cases share. Each has an instance and destinations of its own. */
abstract class Cases {
  static final long PATIENCE_MILLIS = 20_000;
  static final String AT_ONCE = "jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0";
  static String openWire;
  static String stomp;

  interface Work {
    void run() throws Exception;
  }

  String name;
  /** What has reached an ExceptionListener. Any that is left fails the case. */
  final BlockingQueue<JMSException> errors = new LinkedBlockingQueue<>();
  private final List<Work> closers = new ArrayList<>();

  static String url(String options) {
    return "tcp://" + openWire + (options.isEmpty() ? "" : "?" + options);
  }

  ActiveMQConnection open(ActiveMQConnectionFactory factory) throws JMSException {
    ActiveMQConnection connection = (ActiveMQConnection) factory.createConnection();
    closeLater(connection::close);
    return connection;
  }

  ActiveMQConnection connect(String options) throws JMSException {
    ActiveMQConnection connection = open(new ActiveMQConnectionFactory(url(options)));
    connection.setExceptionListener(errors::add);
    connection.start();
    return connection;
  }

  static Session session(Connection connection, int mode) throws JMSException {
    return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
  }

  Session session(String options) throws JMSException {
    return session(connect(options), Session.AUTO_ACKNOWLEDGE);
  }

  void closeLater(Work closer) {
    closers.add(0, closer);
  }

  void closeAll() {
    for (Work closer : closers) {
      try {
        closer.run();
      } catch (Exception e) {
        System.err.println(name + " could not close: " + e);
      }
    }
  }

  ActiveMQQueue queue(String prefix) {
    return new ActiveMQQueue(prefix + "." + name);
  }

  ActiveMQQueue queue() {
    return queue("queue");
  }

  ActiveMQTopic topic() {
    return new ActiveMQTopic("topic." + name);
  }

  static void send(Session session, Destination to, String... texts) throws JMSException {
    MessageProducer producer = session.createProducer(to);
    for (String text : texts) {
      producer.send(session.createTextMessage(text));
    }
    producer.close();
  }

  void fill(Destination to, String... texts) throws JMSException {
    Connection connection = connect("");
    send(session(connection, Session.AUTO_ACKNOWLEDGE), to, texts);
    connection.close();
  }

  static Message receive(MessageConsumer consumer) throws JMSException {
    return Objects.requireNonNull(consumer.receive(PATIENCE_MILLIS), "no message came");
  }

  /** Receives these texts in this order, and returns the last message. */
  static Message receive(MessageConsumer consumer, String... texts) throws JMSException {
    Message message = null;
    for (String text : texts) {
      message = receive(consumer);
      equal(text, textOf(message));
    }
    return message;
  }

  static String textOf(Message message) throws JMSException {
    return ((TextMessage) message).getText();
  }

  /** Empties a queue, and proves with a last message of its own that it held only these texts. */
  void drain(Destination queue, String... texts) throws JMSException {
    Connection connection = connect("");
    Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
    MessageConsumer consumer = session.createConsumer(queue);
    receive(consumer, texts);
    send(session, queue, "that was all");
    receive(consumer, "that was all");
    connection.close();
  }

  static <T> T await(BlockingQueue<T> events) throws InterruptedException {
    return Objects.requireNonNull(events.poll(PATIENCE_MILLIS, TimeUnit.MILLISECONDS), "nothing happened");
  }

  static void equal(Object want, Object got) {
    if (!Objects.deepEquals(want, got)) {
      throw new AssertionError(String.format("got %.300s, want %.300s", got, want));
    }
  }

  static <T extends Exception> T refused(Class<T> type, Work work) throws Exception {
    try {
      work.run();
    } catch (Exception e) {
      if (type.isInstance(e)) {
        return type.cast(e);
      }
      throw e;
    }
    throw new AssertionError("no " + type.getSimpleName() + " was thrown");
  }
}
