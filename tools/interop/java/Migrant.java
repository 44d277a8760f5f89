import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;
import javax.jms.TextMessage;
import javax.jms.XASession;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/**
 * Fills a broker with what a migration must move, or reads it. Arguments: OPENWIRE fill, or OPENWIRE and holders, each as
 * "queue=COUNT" or "name=COUNT" for a subscription. Either way it prints a line for each message: its holder, and all that must be kept.
 */
public final class Migrant extends Cases {
  private static final long HOUR = 3_600_000;
  private static final Map<String, String> SELECTORS = Map.of("red", "colour = 'red'");

  private Session session;

  public static void main(String[] args) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      System.exit(1); // or the client's threads would keep it alive
    });
    openWire = args[0];
    Migrant migrant = new Migrant();
    ActiveMQConnection connection = migrant.connect("jms.clientID=app&jms.trustAllPackages=true");
    migrant.session = session(connection, Session.AUTO_ACKNOWLEDGE);
    if (args[1].equals("fill")) {
      migrant.fillQueues();
      migrant.fillSubscriptions();
      migrant.fillDeadLetters(connection);
      migrant.prepareBranch();
    } else {
      for (String holder : Arrays.copyOfRange(args, 1, args.length)) {
        migrant.read(holder.split("=")[0], Integer.parseInt(holder.split("=")[1]));
      }
    }
    migrant.closeAll();
    System.exit(0);
  }

  private void fillQueues() throws JMSException {
    BytesMessage bytes = session.createBytesMessage();
    bytes.writeBytes(new byte[300_000]);
    MapMessage map = session.createMapMessage();
    map.setDouble("pi", Math.PI);
    StreamMessage stream = session.createStreamMessage();
    stream.writeLong(-7);
    Message packed = session("jms.useCompression=true").createTextMessage("packed ".repeat(100));
    int priority = 0;
    for (Message m : List.of(session.createTextMessage("grüße 😀"), bytes, map, stream, session.createObjectMessage(new ArrayList<>(List.of(1, 2))),
        session.createMessage(), packed)) {
      m.setJMSType("order");
      m.setJMSCorrelationID("c-" + priority);
      m.setJMSReplyTo(new ActiveMQTopic("answers"));
      m.setShortProperty("short", (short) 3);
      m.setStringProperty("JMSXGroupID", "g");
      m.setStringProperty("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
      session.createProducer(new ActiveMQQueue("bodies")).send(m, DeliveryMode.PERSISTENT, priority++, HOUR);
      describe("bodies", m);
    }
    session.createConsumer(new ActiveMQQueue("Consumer.idle.VirtualTopic.events")).close();
  }

  private MessageConsumer subscribe(String name) throws JMSException {
    return session.createDurableSubscriber(new ActiveMQTopic(name.equals("all") ? "news.>" : "news.eu"), name, SELECTORS.get(name), name.equals("far"));
  }

  private void fillSubscriptions() throws JMSException {
    for (String name : List.of("all", "red", "far")) {
      subscribe(name).close();
    }

    Session publisher = session("");
    Map<String, List<Message>> backlogs = new TreeMap<>();
    for (int i = 0; i < 6; i++) {
      Message m = publisher.createTextMessage("news " + i);
      m.setStringProperty("colour", i % 2 == 0 ? "red" : "blue");
      publisher.createProducer(new ActiveMQTopic(i < 4 ? "news.eu" : "news.us")).send(m);
      for (String name : i >= 4 ? List.of("all") : i % 2 == 0 ? List.of("all", "far", "red") : List.of("all", "far")) {
        backlogs.computeIfAbsent(name, any -> new ArrayList<>()).add(m);
      }
    }
    for (Map.Entry<String, List<Message>> backlog : backlogs.entrySet()) {
      for (Message m : backlog.getValue()) {
        describe(backlog.getKey(), m);
      }
    }
  }

  private void fillDeadLetters(ActiveMQConnection connection) throws JMSException {
    Destination poisoned = new ActiveMQQueue("poisoned");
    session.createProducer(poisoned).send(session.createTextMessage("poison"));
    Session failing = session(connect("jms.redeliveryPolicy.maximumRedeliveries=0"), Session.SESSION_TRANSACTED);
    failing.createConsumer(poisoned).receive(PATIENCE_MILLIS);
    failing.rollback();
    MessageConsumer watcher = session(connection, Session.CLIENT_ACKNOWLEDGE).createConsumer(new ActiveMQQueue("ActiveMQ.DLQ"));
    describe("ActiveMQ.DLQ", watcher.receive(PATIENCE_MILLIS));
    watcher.close();
  }

  private void prepareBranch() throws Exception {
    XASession xa = ((javax.jms.XAConnection) open(new ActiveMQXAConnectionFactory(url("")))).createXASession();
    Branch branch = new Branch("undecided");
    branch.run(xa.getXAResource(), () -> xa.createProducer(new ActiveMQQueue("undecided")).send(xa.createMessage()));
    xa.getXAResource().prepare(branch);
  }

  private void read(String holder, int count) throws JMSException {
    boolean durable = List.of("all", "far", "red").contains(holder);
    MessageConsumer consumer = durable ? subscribe(holder) : session.createConsumer(new ActiveMQQueue(holder));
    for (int i = 0; i < count; i++) {
      describe(holder, consumer.receive(PATIENCE_MILLIS));
    }
    consumer.close();
  }

  private static void describe(String holder, Message m) throws JMSException {
    Map<String, Object> properties = new TreeMap<>();
    for (String name : List.of("short", "colour", "JMSXGroupID", "traceparent", "dlqDeliveryFailureCause")) {
      properties.put(name, m.getObjectProperty(name));
    }
    boolean dead = holder.endsWith("DLQ");
    System.out.println(holder + " " + Arrays.asList(m.getClass().getSimpleName(), m.getJMSMessageID(), m.getJMSTimestamp(), m.getJMSExpiration(),
        m.getJMSPriority(), m.getJMSDeliveryMode(), m.getJMSType(), m.getJMSCorrelationID(), m.getJMSReplyTo(), m.getJMSDestination(),
        dead ? ((ActiveMQMessage) m).getOriginalDestination() : m.getJMSRedelivered(), properties, bodyOf(m)));
  }

  private static Object bodyOf(Message m) throws JMSException {
    if (m instanceof BytesMessage bytes) {
      bytes.reset();
      return bytes.getBodyLength();
    } else if (m instanceof StreamMessage stream) {
      stream.reset();
      return stream.readObject();
    } else if (m instanceof MapMessage map) {
      return map.getObject("pi");
    } else if (m instanceof ObjectMessage object) {
      return object.getObject();
    }
    return m instanceof TextMessage text ? text.getText().hashCode() : null;
  }
}
