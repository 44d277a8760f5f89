import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.net.Socket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.BlobMessage;

/** Messages arrive as they were sent, in every format. */
final class Messages extends Cases {
  private static final String HARD_TEXT = "a\0 ß € \uD83D\uDC1F";

  public void everyVersionAndEncoding() throws Exception {
    Session current = session("");
    MessageConsumer answers = current.createConsumer(queue("back"));
    for (int version = 1; version <= 12; version++) {
      for (int bits = 0; bits < 4; bits++) {
        ActiveMQConnection connection = connect("wireFormat.version=" + version
            + "&wireFormat.tightEncodingEnabled=" + (bits % 2 == 0) + "&wireFormat.cacheEnabled=" + (bits < 2));
        equal(version, connection.getProtocolVersion());
        Message sent = current.createTextMessage(HARD_TEXT);
        sent.setJMSCorrelationID(HARD_TEXT);
        current.createProducer(queue()).send(sent);

        Session other = session(connection, Session.SESSION_TRANSACTED);
        Message got = receive(other.createConsumer(queue()), HARD_TEXT);
        equal(sent.getJMSMessageID(), got.getJMSMessageID());
        other.createProducer(queue("back")).send(got);
        other.commit();
        equal(HARD_TEXT, receive(answers, HARD_TEXT).getJMSCorrelationID());
        connection.close();
      }
    }
    drain(queue());
  }

  public void clientThatWouldDropTheSizePrefix() throws Exception {
    send(session("wireFormat.sizePrefixDisabled=true&wireFormat.maxInactivityDuration=0"), queue(), "framed");
    drain(queue(), "framed");
  }

  public void headersAndProperties() throws Exception {
    Map<String, Object> values = Map.of("z", false, "b", Byte.MIN_VALUE, "s", Short.MIN_VALUE, "i", -1, "l", Long.MAX_VALUE,
        "f", 0.1f, "d", Double.NaN, "long", "€".repeat(30_000), "nested", Map.of("list", List.of(1, 2L)));
    Session session = session("");
    Message sent = session.createMessage();
    for (Map.Entry<String, Object> entry : values.entrySet()) {
      sent.setObjectProperty(entry.getKey(), entry.getValue());
    }
    sent.setJMSType("lone \uD800 surrogate");
    sent.setJMSReplyTo(session.createTemporaryTopic());
    sent.setStringProperty("JMSXGroupID", "g");
    sent.setIntProperty("JMSXGroupSeq", 3);
    session.createProducer(queue()).send(sent, DeliveryMode.NON_PERSISTENT, 9, 600_000);

    Message got = receive(session.createConsumer(queue()));
    for (Map.Entry<String, Object> entry : values.entrySet()) {
      equal(entry.getValue(), got.getObjectProperty(entry.getKey()));
    }
    equal(headersOf(sent), headersOf(got));
    equal(true, got.getBooleanProperty("JMSXGroupFirstForConsumer"));
  }

  private static List<Object> headersOf(Message m) throws Exception {
    return List.of(m.getJMSMessageID(), m.getJMSType(), m.getJMSReplyTo(), m.getJMSDestination(), m.getJMSPriority(),
        m.getJMSDeliveryMode(), m.getJMSTimestamp(), m.getJMSExpiration(),
        m.getStringProperty("JMSXGroupID"), m.getIntProperty("JMSXGroupSeq"));
  }

  public void everyBodyPlainAndCompressed() throws Exception {
    byte[] data = new byte[300_000];
    new Random(1).nextBytes(data);
    for (boolean compress : List.of(false, true)) {
      ActiveMQConnection connection = connect("jms.useCompression=" + compress);
      connection.setTrustAllPackages(true);
      Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
      BytesMessage bytes = session.createBytesMessage();
      bytes.writeBytes(data);
      MapMessage map = session.createMapMessage();
      map.setChar("c", '€');
      StreamMessage stream = session.createStreamMessage();
      stream.writeLong(-5);
      String text = HARD_TEXT.repeat(200_000);
      MessageProducer producer = session.createProducer(queue());
      for (Message m : List.of(bytes, map, stream, session.createObjectMessage(7L), session.createTextMessage(text))) {
        producer.send(m);
      }

      MessageConsumer consumer = session.createConsumer(queue());
      byte[] got = new byte[data.length];
      equal(data.length, ((BytesMessage) receive(consumer)).readBytes(got));
      equal(data, got);
      equal('€', ((MapMessage) receive(consumer)).getChar("c"));
      equal(-5L, ((StreamMessage) receive(consumer)).readLong());
      equal(7L, ((ObjectMessage) receive(consumer)).getObject());
      receive(consumer, text);
      connection.close();
    }
  }

  public void blobKeepsItsAddress() throws Exception {
    ActiveMQSession session = (ActiveMQSession) session("");
    BlobMessage sent = session.createBlobMessage(URI.create("file:/reports/march.pdf").toURL());
    sent.setMimeType("application/pdf");
    session.createProducer(queue()).send(sent);
    BlobMessage got = (BlobMessage) receive(session.createConsumer(queue()));
    equal("file:/reports/march.pdf", got.getURL().toString());
    equal("application/pdf", got.getMimeType());
  }

  public void thereAndBackOverStomp() throws Exception {
    String words = "Füße €";
    Session session = session("jms.useCompression=true");
    send(session, queue("out"), words);
    URI address = URI.create("stomp://" + stomp);
    try (Socket socket = new Socket(address.getHost(), address.getPort())) {
      socket.setSoTimeout((int) PATIENCE_MILLIS);
      socket.getOutputStream().write(("CONNECT\n\n\0SUBSCRIBE\nid:1\ndestination:/queue/out." + name + "\n\n\0"
          + ("SEND\ndestination:/queue/in." + name + "\nsize:L\n\n" + words + "\0").repeat(2)).getBytes(StandardCharsets.UTF_8));
      InputStream in = socket.getInputStream();
      readFrame(in);
      equal(words, readFrame(in).split("\n\n", 2)[1]);

      Session transacted = session(connect(""), Session.SESSION_TRANSACTED);
      MessageConsumer consumer = transacted.createConsumer(queue("in"));
      Message first = receive(consumer, words);
      equal(List.of("size"), Collections.list((Enumeration<?>) first.getPropertyNames()));
      equal(false, first.getJMSMessageID().equals(receive(consumer, words).getJMSMessageID()));
      transacted.commit();
      transacted.close();
    }
    drain(queue("in"));
  }

  private static String readFrame(InputStream in) throws Exception {
    ByteArrayOutputStream frame = new ByteArrayOutputStream();
    for (int b = in.read(); b > 0; b = in.read()) {
      frame.write(b);
    }
    return frame.toString(StandardCharsets.UTF_8);
  }
}
