import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Sends the messages that the console's tests read, compressed as many applications have them. */
public final class JmsSamples {
  private JmsSamples() {}

  public static void main(String[] args) throws JMSException {
    ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("root", "root", args[0]);
    factory.setUseCompression(true);
    factory.getRedeliveryPolicy().setMaximumRedeliveries(0);
    Connection connection = factory.createConnection();
    try {
      connection.start();
      Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
      sendBodies(session);
      makeDeadLetter(session);
    } finally {
      connection.close();
    }
  }

  private static void sendBodies(Session session) throws JMSException {
    MessageProducer producer = session.createProducer(session.createQueue("jms.samples"));
    Message json = session.createTextMessage(
        "{\"id\":9007199254740993,\"note\":\"a, {b}: \\\"c\\\"\",\"none\":[],\"pad\":\"" + "x".repeat(9000) + "\",\"last\":true}");
    json.setIntProperty("tenant", 7);
    json.setStringProperty("region", "eu");
    producer.send(json);
    producer.send(session.createTextMessage("<order id=\"1>2\"><item>tea</item><gift/></order>"));

    BytesMessage bytes = session.createBytesMessage();
    for (int i = 0; i < 100_000; i++) {
      bytes.writeByte((byte) (i % 251));
    }
    producer.send(bytes);

    MapMessage map = session.createMapMessage();
    map.setLong("total", 250);
    producer.send(map);
    session.commit();
  }

  private static void makeDeadLetter(Session session) throws JMSException {
    session.createProducer(session.createQueue("pay.card")).send(session.createTextMessage("poison"));
    session.commit();
    session.createConsumer(session.createQueue("pay.card")).receive();
    session.rollback();
  }
}
